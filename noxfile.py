"""Thin sessions over the package. Arguments after `--` go to the command."""

import os
import shutil
import subprocess

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"
nox.options.default_venv_backend = "virtualenv"  # uv would ignore pip's index settings


LOCKED = "requirements-dev.txt"
# Trials spend much of their time waiting, so one more than the cores keeps them busy.
IN_PARALLEL = f"--numprocesses={min(len(os.sched_getaffinity(0)) + 1, 4)}"


def install(session: nox.Session, extras: str = "") -> None:
    session.install("--quiet", "--constraint", LOCKED, "--editable", f".{extras}")


def rlmatrix(session: nox.Session, command: str) -> None:
    install(session, "[kubernetes]")
    # `--engine current` means the user's own Python, not this session's.
    env = {"RLMATRIX_PYTHON": shutil.which("python3") or ""}
    program = f"{session.bin}/rlmatrix"
    with subprocess.Popen(
        [program, command, *session.posargs], env={**os.environ, **env}
    ) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            process.wait()  # it has had the signal too, and needs time to clean up
    if process.returncode:
        raise SystemExit(process.returncode)  # nox itself would turn every status into 1


@nox.session
def matrix(session: nox.Session) -> None:
    """Lock, build and run the matrix, and print the table."""
    rlmatrix(session, "run")


@nox.session
def lock(session: nox.Session) -> None:
    """Pin every package of each stack."""
    rlmatrix(session, "lock")


@nox.session
def build(session: nox.Session) -> None:
    """Build each stack's image."""
    rlmatrix(session, "build")


@nox.session
def report(session: nox.Session) -> None:
    """Render results."""
    rlmatrix(session, "report")


@nox.session
def findings(session: nox.Session) -> None:
    """Write the tables of docs/findings.md from the records in bugs/."""
    install(session)
    session.run("python", "docs/findings.py")


@nox.session
def bench(session: nox.Session) -> None:
    """Measure rlmatrix beside a Dockerfile for each stack."""
    install(session, "[tests]")
    session.run("python", "-m", "bench", *session.posargs)


@nox.session(venv_backend="none")
def fidelity(session: nox.Session) -> None:
    """Compare the simulated GPU with this host's real one."""
    raise SystemExit(subprocess.call(["./nox", "-s", "fidelity", "--", *session.posargs]))


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. `-- -m "not stack"` leaves out those that build a stack."""
    install(session, "[tests]")
    session.run("pytest", IN_PARALLEL, *session.posargs)


@nox.session
def coverage(session: nox.Session) -> None:
    """Run the tests, and say how much of src/ they reach."""
    install(session, "[tests]")
    env = {"COVERAGE_FILE": os.path.abspath(f"{session.create_tmp()}/coverage")}
    session.run("coverage", "erase", env=env)
    session.run("coverage", "run", "-m", "pytest", IN_PARALLEL, *session.posargs, env=env)
    session.run("coverage", "combine", "--quiet", env=env)
    session.run("coverage", "report", env=env)


@nox.session
def cluster(session: nox.Session) -> None:
    """Install sshd, a registry, Kubernetes and Slurm, test on them, and remove them. Needs root."""
    install(session, "[tests]")
    session.run("tests/with-cluster", "pytest", "-m", "cluster", *session.posargs, external=True)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and check the source's types and the direction of its imports."""
    install(session, "[lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
def pin(session: nox.Session) -> None:
    """Lock the development tools. `-- --upgrade` moves them."""
    install(session)
    session.run(
        *("uv", "pip", "compile", "--quiet", "pyproject.toml", "--all-extras", "--universal"),
        *("--python-version=3.10", "--no-header", "--no-annotate", "--system-certs"),
        *(f"--output-file={LOCKED}", *session.posargs),
    )

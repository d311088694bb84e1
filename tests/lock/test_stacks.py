"""Locking and building, against an index on loopback."""

import json
import os
import shutil
import socket
import subprocess
import tempfile

import pytest

from rlmatrix.hosts.gpus import hardware
from support.project import STAND_IN, wait_until

pytestmark = pytest.mark.stack
VERSIONS = "import torch, torchrl, tensordict\nprint(torch.__version__, torchrl.__version__)"


def rows(*stacks):
    return (
        f"include: {json.dumps([{'python': '3.11', 'cuda': 'cu126', **each} for each in stacks])}\n"
    )


def run(project, engine, *arguments, **options):
    project.write("versions.py", VERSIONS)
    return project.run(
        "run", "--engine", engine, "--gpu=simulated", "--trials=1", *arguments, **options
    )


def test_unknown_versions_are_left_to_the_resolver_and_tensordict_follows_torchrl(project):
    project.write("matrix.yaml", "axes: {torch: 9.1, cuda: pypi, torchrl: matching}")
    project.run("lock")
    (stack,) = json.loads(project.run("plan", "--json").stdout)["stacks"]
    expected = {"torch": "9.1.0", "cuda": "cu126", "torchrl": "9.1.7", "tensordict": "9.1.1"}
    assert stack == {**expected, "python": "3.11"}


def test_another_variant_comes_from_the_torch_index_and_nothing_else_does(project, engine, index):
    project.env["RLMATRIX_MIRROR_TORCH"] = f"{index.url}/whl".replace("//", "//me:hunter2@")
    project.write("matrix.yaml", rows({"torch": "9.1.0", "cuda": "cu128", "torchrl": "9.1.0"}))
    run(project, engine, "versions.py")
    assert project.evidence()[0]["output"] == "9.1.0+cu128 9.1.0\n"
    (lock,) = project.folder.glob("locks/*.txt")
    assert "torch==9.1.0+cu128 --hash=sha256:" in lock.read_text()
    for path in filter(lambda each: each.is_file(), project.folder.rglob("*")):
        assert "127.0.0.1" not in path.read_text() and "hunter2" not in path.read_text()


def test_each_bad_stack_costs_only_its_own_cells(project, engine):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env["RLMATRIX_MIRROR_TORCH"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        stacks = [
            {"torch": "9.1.0", "torchrl": "9.1.0"},
            {"torch": "9.1.0", "torchrl": "9.1.1", "cuda": "cu128"},
            {"torch": "9.1.0", "torchrl": "9.2.0"},
            {"torch": "9.1.0", "torchrl": "9.0.0"},
            {"torch": "9.0.0", "torchrl": "9.1.2"},
        ]
        project.write("matrix.yaml", rows(*stacks))
        run(project, engine, "versions.py")
        run(project, engine, "versions.py", "--resume", "--require-complete", status=3)
    cells = project.by("torchrl")
    assert cells["9.1.0"]["outcomes"] == {"pass": 1}
    for torchrl, outcome, reason in [
        ("9.1.1", "not-run", "PyTorch's index is unreachable"),
        ("9.2.0", "not-run", "torch>=9.2"),
        ("9.0.0", "environment", "no such thing in tensordict"),
        ("9.1.2", "not-run", "has cuda cu118, not cu126"),
    ]:
        assert (cells[torchrl]["outcomes"], cells[torchrl]["trials"]) == ({outcome: 1}, 0)
        assert reason in cells[torchrl]["reasons"][0]


@pytest.mark.parametrize(("cuda", "torch"), [("cu126", "9.1.0"), ("cu128", "9.1.0+cu128")])
def test_force_overrides_what_torchrl_declares(project, engine, cuda, torch):
    stack = rows({"torch": "9.1.0", "cuda": cuda, "torchrl": "9.2.0", "force": True})
    project.write("matrix.yaml", stack + "scenarios: {v: {script: versions.py, requires: toy}}")
    run(project, engine)
    assert project.evidence()[0]["output"] == f"{torch} 9.2.0\n"


def test_a_wheel_that_its_index_lists_without_a_hash_is_locked_with_one(project):
    project.write("matrix.yaml", rows({"torch": "9.1.0", "cuda": "cu129", "torchrl": "9.1.0"}))
    run(project, "venv", "versions.py")
    (lock,) = project.folder.glob("locks/*.txt")
    assert "torch==9.1.0+cu129 --hash=sha256:" in lock.read_text()


def test_a_script_gets_its_files_requirements_and_environment(project, engine):
    project.write("envs/maze.py", "SIZE = 5")
    project.write(
        "my repro.py",
        """
        import os, sys, toy
        from envs.maze import SIZE
        print(SIZE, os.environ["WORDS"], sys.argv[1:])
        open("envs/maze.py", "w").write("ruined")
        """,
    )
    scenarios = """
        scenarios:
          mine: {script: my repro.py, files: [envs/], requires: [toy], args: [--n, 3], env: {WORDS: "$(a); b"}}
          moves-torch: {script: my repro.py, requires: [greedy]}
    """
    project.write("matrix.yaml", f"        {STAND_IN}{scenarios}")
    run(project, engine)
    assert project.evidence()[0]["output"] == "5 $(a); b ['--n', '3']\n"
    assert (project.folder / "envs/maze.py").read_text() == "SIZE = 5"
    assert "without moving the stack's own" in project.by("scenario")["moves-torch"]["reasons"][0]


def test_python_3_10_is_fetched(project, engine):
    project.write("matrix.yaml", STAND_IN.replace("3.11", "3.10"))
    run(project, engine, "versions.py")
    assert project.evidence()[0]["host"]["python"].startswith("3.10.")


def test_a_wheel_that_differs_from_its_lock_is_refused(project, engine):
    project.run("lock")
    (lock,) = project.folder.glob("locks/*.txt")
    lines = lock.read_text().splitlines()
    lines[1] = f"{lines[1].partition(':')[0]}:{'0' * 64}  # 1 bytes"
    lock.write_text("\n".join(lines))
    assert "Hash mismatch" in project.run("build", "--engine", engine, status=3).stdout


def test_what_is_built_needs_no_network(project, engine, index):
    first = project.run("build", "--engine", engine).stdout
    index.requests.clear()
    again = project.run("build", "--engine", engine)
    assert (again.stdout, index.requests) == (first, [])
    assert "building" not in again.stderr


def test_images_share_layers_hold_bytecode_and_run_by_themselves(project, docker_api):
    project.write("matrix.yaml", "axes: {torch: 9.1.0, cuda: cu126, torchrl: [9.1.0, 9.1.1]}")
    images = [
        line.split(": ")[1] for line in project.run("build", "--engine=docker").stdout.splitlines()
    ]
    first, second = (docker_api.inspect_image(each)["RootFS"]["Layers"] for each in images)
    assert first[:-1] == second[:-1] and first[-1] != second[-1]

    script = "python -v -c 'import torchrl' 2>&1 | grep torchrl; grep -rlF \"$0\" /opt /etc"
    host_config = docker_api.create_host_config(network_mode="none")
    command = ["sh", "-c", script, project.env["RLMATRIX_CACHE"]]
    container = docker_api.create_container(images[0], command, host_config=host_config)
    try:
        docker_api.start(container)
        assert docker_api.wait(container)["StatusCode"] == 1  # no file names the host's cache
        assert b"__init__.cpython-311.pyc matches" in docker_api.logs(container)
    finally:
        docker_api.remove_container(container, force=True)


def test_the_current_engine_reports_what_is_installed_and_needs_no_matrix(project):
    interpreter = project.run("build", "--engine=venv").stdout.split(": ")[1].strip()
    (project.folder / "matrix.yaml").unlink()
    run(project, "current", "versions.py", "--python", interpreter)
    (cell,) = project.cells()
    assert (cell["engine"], cell["outcomes"], cell["stack"]["torch"]) == (
        "current",
        {"pass": 1},
        "9.1.0",
    )
    assert "No module named 'torch'" in run(project, "current", "versions.py", status=3).stderr


def test_without_docker_the_venv_engine_takes_over(project):
    project.env["DOCKER_HOST"] = f"unix://{project.folder}/absent.sock"
    assert "using the venv engine" in run(project, "auto", "versions.py").stderr
    assert project.cells()[0]["engine"] == "venv"
    assert "cannot reach a Docker engine" in run(project, "docker", "versions.py", status=3).stderr


def test_a_run_that_would_not_fit_says_so_before_it_starts(project, engine):
    project.env["RLMATRIX_CACHE"] = str(project.folder / "cache")
    project.write("matrix.yaml", "axes: {torch: 2.4.1, python: 3.10}")
    complaint = run(project, engine, "versions.py", "--disk", "1g", status=3).stderr
    assert "needs about" in complaint and "building torch" not in complaint


@pytest.mark.extended
def test_podman_builds_and_runs_and_is_told_what_a_gpu_needs(project, skip_without):
    skip_without(None if os.geteuid() == 0 and shutil.which("podman") else "needs Podman and root")
    limits = '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]'
    with tempfile.TemporaryDirectory(prefix="rlmatrix-test-") as folder:  # short, for the socket
        project.env["DOCKER_HOST"] = f"unix://{folder}/socket"
        command = [
            *("podman", "--runtime=runc", "--storage-driver=vfs", "--cgroup-manager=cgroupfs"),
            *(f"--{name}={folder}/{name}" for name in ("root", "runroot", "tmpdir")),
            *("system", "service", "--time=0", project.env["DOCKER_HOST"]),
        ]
        env = {
            "PATH": os.environ["PATH"],
            "CONTAINERS_CONF": str(project.write("podman.conf", limits)),
        }
        with subprocess.Popen(["unshare", "--mount", *command], cwd=folder, env=env) as service:
            try:
                wait_until(lambda: os.path.exists(f"{folder}/socket"))
                run(project, "docker", "versions.py")
                assert "building" not in project.run("build", "--engine=docker").stderr
                if not hardware.nvidia_sign():
                    refused = project.run("run", "--engine=docker", "--gpu=real", status=3).stderr
                    assert "cdi generate" in refused and "restart Docker" not in refused
            finally:
                service.terminate()
    assert project.evidence()[0]["output"] == "9.1.0 9.1.0\n"


@pytest.mark.parametrize("way", ["editable", "PYTHONPATH"])
def test_an_edit_to_code_that_the_current_engine_imports_makes_trials_stale(project, way):
    interpreter = project.run("build", "--engine=venv").stdout.split(": ")[1].strip()
    code = project.write("elsewhere/mine.py", "").parent
    project.env["PYTHONPATH"] = str(code)
    if way == "editable":  # as pip records one, in a folder whose own modules stay the same
        origin = {"url": code.as_uri(), "dir_info": {"editable": True}}
        project.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1")
        project.write("site/mine-1.dist-info/direct_url.json", json.dumps(origin))
        project.write("site/mine.py", f"exec(open({str(code / 'mine.py')!r}).read())")
        project.env["PYTHONPATH"] = str(project.folder / "site")
    project.write("job.py", "import mine")
    command = ("run", "job.py", "--engine=current", "--python", interpreter, "--gpu=simulated")
    command += ("--trials=1", "--resume", "--fail-on=failure")
    project.run(*command)
    assert "no trial was run" in project.run(*command).stderr
    project.write("elsewhere/mine.py", "raise KeyError")
    project.run(*command, status=1)

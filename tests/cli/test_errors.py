"""When something goes wrong, a user can find out why."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from rlmatrix.cli import commands
from support.project import COMMAND, ROOT, STAND_IN


def log_named_in(text):
    return Path(re.search(r"\(log: (\S+)\)", text)[1]).read_text()


def test_an_internal_error_exits_3_and_leaves_its_traceback(cli, fake):
    fake.before_trial = lambda _: 1 / 0
    complaint = cli("run", "job.py", status=3).err
    assert "internal error: ZeroDivisionError" in complaint and "Traceback" not in complaint
    assert "in <lambda>" in Path(complaint.split()[-1]).read_text()
    assert "in <lambda>" in cli("run", "job.py", "-v", status=3).err


def test_a_reader_that_has_gone_is_no_regression():
    gone, output = os.pipe()
    os.close(gone)
    done = subprocess.run([*COMMAND, "diff", "results", "results"], cwd=ROOT, stdout=output)
    os.close(output)
    assert done.returncode == 3


@pytest.mark.parametrize("name", commands.commands)
def test_every_command_takes_verbose(cli, name):
    assert "-v, --verbose" in cli(name, "--help").out


@pytest.mark.parametrize("arguments", [("-v", "run"), ("run", "--verbose")])
def test_verbose_names_each_log(cli, fake, arguments):
    said = cli(*arguments, "job.py", "--trials=1").err
    assert (
        "building torch 2.3.1" in Path(re.search(r"log of building .*: (\S+)", said)[1]).read_text()
    )
    assert Path(re.search(r"its output: (\S+)", said)[1]).exists()
    assert "its output" not in cli("run", "job.py").err


@pytest.mark.stack
def test_a_lock_that_fails_names_its_log_and_the_results_do_not(project, index):
    project.env["UV_DEFAULT_INDEX"] = f"{index.url}/simple".replace("//", "//me:hunter2@")
    project.write("matrix.yaml", STAND_IN.replace("torchrl: 9.1.0", "torchrl: 9.2.0"))
    log = log_named_in(project.run("lock", status=3).stdout)
    assert "pip compile" in log and "torch>=9.2" in log and "hunter2" not in log
    assert "torch>=9.2" in log_named_in(project.run("run", "--engine=venv", status=3).stderr)
    assert "/" not in project.cells()[0]["reasons"][0]


@pytest.mark.stack
def test_a_build_that_fails_names_its_log_with_the_whole_traceback(project, engine):
    project.write("matrix.yaml", STAND_IN.replace("torchrl: 9.1.0", "torchrl: 9.0.0"))
    log = log_named_in(project.run("build", "--engine", engine, status=3).stdout)
    assert "pip install" in log and 'torchrl/collectors.py", line 1' in log


@pytest.mark.stack
@pytest.mark.extended
def test_a_failed_trial_is_kept_on_request_until_clean(project, engine):
    project.env["RLMATRIX_CACHE"] = str(project.folder / "cache")  # since it is cleaned
    project.write(
        "job.py", "import sys\nopen('left', 'w').write('behind')\nsys.exit(len(sys.argv) - 1)"
    )
    project.write(
        "matrix.yaml", STAND_IN + "scenarios: {a: {script: job.py}, b: {script: job.py, args: x}}"
    )
    run = ("run", "--engine", engine, "--gpu=simulated", "--trials=1")
    try:
        (kept,) = re.findall(r"kept its \w+\W (.*)", project.run(*run, "--keep-failed").stderr)
        assert "kept" not in project.run(*run).stderr  # which also sweeps
        copy = kept.split("`")[1].split() if engine == "docker" else ["cp", "-r", kept, "trial"]
        subprocess.run(copy, cwd=project.folder, check=True)
        assert (project.folder / "trial/work/left").read_text() == "behind"
    finally:
        project.run("clean")
    assert subprocess.run(copy, cwd=project.folder, capture_output=True).returncode

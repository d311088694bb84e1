"""Nothing is lost and nothing is left, however a run ends."""

import json
import os
import random
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from rlmatrix.system.session import OWNER_LABEL, SESSION_LABEL, Session
from support.project import COMMAND, STAND_IN, processes_with, wait_until
from support.relay import Relay

pytestmark = pytest.mark.stack
SCRIPT = """
import multiprocessing, os, time
open(f"/dev/shm/torch_{os.getpid()}_{os.path.basename(__file__)}", "w").close()
worker = multiprocessing.Process(target=time.sleep, args=(float(os.environ.get("NAP", 0.3)),))
worker.start()
"""


@pytest.fixture
def job(project, engine):
    """The arguments of a run, whose script has a name to find its processes by."""
    project.script = f"job{uuid.uuid4().hex}.py"
    project.write(project.script, SCRIPT)
    return ("run", project.script, "--engine", engine, "--gpu", "simulated")


def stored(project):
    return set(project.folder.glob("results/local/trials/*.json"))


def our_containers(request):
    if request.getfixturevalue("engine") != "docker":
        return []
    label = f"{OWNER_LABEL}={Session().owner}"
    return request.getfixturevalue("docker_api").containers(all=True, filters={"label": label})


def assert_nothing_left(project, request):
    wait_until(lambda: not processes_with(project.script), 30)
    wait_until(lambda: not list(Path("/dev/shm").glob(f"*_{project.script}")), 30)
    assert not our_containers(request)
    assert not list(Path(project.env["RLMATRIX_CACHE"], "sessions").iterdir())


def test_runs_killed_at_random_moments_resume_to_exactly_the_trials_asked_for(
    project, job, request
):
    project.write(
        "matrix.yaml", STAND_IN.replace("torchrl: 9.1.0", "torchrl: 9.1.5")
    )  # not built yet
    moments, kept = random.Random(3), set()
    for _ in range(8):
        with project.start(*job, "--trials", 12, "--resume") as process:
            time.sleep(moments.uniform(0.4, 3))
            process.send_signal(moments.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            process.communicate()
        assert kept <= stored(project)
        kept = stored(project)
    assert "skipping" not in project.run(*job, "--trials", 12, "--resume").stderr
    assert project.cells()[0]["outcomes"] == {"pass": 12}
    assert_nothing_left(project, request)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_trial_is_ended_and_not_filed(project, job, request, number):
    project.write("matrix.yaml", STAND_IN + "defaults: {env: {NAP: 600}}")
    with project.start(*job) as process:
        wait_until(lambda: len(processes_with(f"./{project.script}")) == 2)
        process.send_signal(number)
        assert "--resume" in process.communicate()[1]
    assert process.returncode == 130
    assert not stored(project)
    assert_nothing_left(project, request)


def test_a_killed_runs_trial_is_gone_after_the_next_run(project, job, request):
    project.write("matrix.yaml", STAND_IN + "defaults: {env: {NAP: 600}}")
    with project.start(*job) as process:
        wait_until(lambda: len(processes_with(f"./{project.script}")) == 2)
        process.kill()
    project.write("matrix.yaml", STAND_IN)
    project.run(*job, "--resume", "--trials", 1)
    assert_nothing_left(project, request)


def test_two_runs_at_once_share_a_build_and_a_results_folder(project, job):
    project.write("matrix.yaml", STAND_IN.replace("torchrl: 9.1.0", "torchrl: 9.1.6"))
    runs = [project.start(*job, "--trials", 4) for _ in range(2)]
    logs = [each.communicate()[1] for each in runs]
    assert [each.returncode for each in runs] == [0, 0], logs
    assert "".join(logs).count("building torch") <= 1
    assert project.cells()[0]["outcomes"] == {"pass": 8}


def test_a_full_disk_stops_the_run_and_keeps_what_was_finished(project, job):
    if subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("this kernel gives an unprivileged process no namespaces")
    (project.folder / "small").mkdir()
    script = (
        'mount -t tmpfs -o size=40k none small; "$@"; status=$?; cp -r small kept; exit $status'
    )
    command = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        script,
        "-",
        *COMMAND,
        *job,
        "--trials=6",
        "--out=small",
    ]
    ended = subprocess.run(
        command, cwd=project.folder, env=project.env, capture_output=True, text=True
    )
    assert (ended.returncode, "No space left" in ended.stderr) == (3, True), ended.stderr
    assert 0 < project.cells("kept")[0]["trials"] < 6
    assert "skipping" not in project.run(*job, "--trials=6", "--out=kept", "--resume").stderr
    assert project.cells("kept")[0]["outcomes"] == {"pass": 6}


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_lost_engine_is_no_finding(project, job, request):
    upstream = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    project.run("build", "--engine=docker")
    with Relay(str(project.folder / "s"), upstream.removeprefix("unix://")):
        project.env["DOCKER_HOST"] = f"unix://{project.folder}/s"
        process = project.start(*job, "--trials", 8)
        wait_until(lambda: stored(project) and processes_with(f"./{project.script}"))
    assert "lost the Docker engine" in process.communicate()[1]
    assert process.returncode == 3
    project.env["DOCKER_HOST"] = upstream
    project.run(*job, "--trials", 8, "--resume")
    assert project.cells()[0]["outcomes"] == {"pass": 8}
    assert_nothing_left(project, request)


def test_what_is_not_ours_is_never_touched(project, docker_api):
    image = project.run("build", "--engine=docker").stdout.split(": ")[1].strip()
    foreign_labels = {OWNER_LABEL: "another-cache", SESSION_LABEL: "gone"}
    containers = [docker_api.create_container(image, labels=each) for each in ({}, foreign_labels)]
    try:
        project.write("job.py", "")
        project.run("run", "job.py", "--engine=docker", "--gpu=simulated", "--trials=1")
        assert all(docker_api.inspect_container(each) for each in containers)
    finally:
        for each in containers:
            docker_api.remove_container(each)


def test_a_damaged_file_is_named_and_its_trial_is_run_again(project, job):
    project.run(*job, "--trials", 2)
    victim = min(stored(project))
    victim.write_text(victim.read_text()[:100])
    report = project.run("report", "--format=json")
    assert victim.name in report.stderr
    assert json.loads(report.stdout)["cells"][0]["trials"] == 1
    project.run(*job, "--trials", 2, "--resume")
    assert project.cells()[0]["trials"] == 2

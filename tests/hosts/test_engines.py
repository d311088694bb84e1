"""Docker engines as they are installed and chosen, and the limits that hosts differ in."""

import hashlib
import http.server
import json
import shutil
import subprocess

import pytest

from rlmatrix.hosts.opening import open_host
from rlmatrix.image.builder import ImageBuilder
from rlmatrix.image.layers import layers_of
from rlmatrix.matrix.load import NO_MATRIX, load
from rlmatrix.model.request import USUAL_DESCRIPTORS, Request
from rlmatrix.plan.plan import make_plan
from rlmatrix.plan.selection import Selection
from rlmatrix.system import tools
from rlmatrix.system.session import Session
from support.index import serving
from support.project import COMMAND, ROOT, STAND_IN
from support.relay import Relay

pytestmark = pytest.mark.stack
ONCE = ("--gpu=simulated", "--trials=1")


@pytest.fixture
def engine_that_says(docker_api, monkeypatch):
    """The real one, with other answers to `docker info`."""
    tools.stopping.clear()

    def patch(**facts):
        info = {**docker_api.info(), **facts}
        monkeypatch.setattr("docker.APIClient.info", lambda _: info)

    return patch


@pytest.mark.parametrize(
    ("root", "flag"), [("/var/lib/docker", "1"), ("/var/snap/docker/common", "0")]
)
def test_only_a_snaps_containers_go_without_no_new_privileges(engine_that_says, root, flag):
    engine_that_says(DockerRootDir=root)
    request = Request(["-c", "print(open('/proc/1/status').read())"])
    with Session() as session, open_host("docker", NO_MATRIX, session) as host:
        status = host.launcher.run(host.store.bare(), request).output
    assert f"NoNewPrivs:\t{flag}" in status and "CapBnd:\t0000000000000000" in status


def test_docker_desktop_is_not_credited_with_this_machines_size(engine_that_says):
    engine_that_says(OperatingSystem="Docker Desktop", NCPU=77, MemTotal=2**30, DockerRootDir="/")
    with Session() as session, open_host("docker", NO_MATRIX, session) as host:
        assert (host.capacity.cores, host.capacity.memory) == (77, 2**30)
        assert host.store.space_outside_cache()[1] is None


def use_context(project, address, **config):
    meta = {"Name": "far", "Metadata": {}, "Endpoints": {"docker": {"Host": address}}}
    name = hashlib.sha256(b"far").hexdigest()
    project.write(f"docker/contexts/meta/{name}/meta.json", json.dumps(meta))
    project.write("docker/config.json", json.dumps({"currentContext": "far", **config}))
    project.env["DOCKER_CONFIG"] = str(project.folder / "docker")
    for variable in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        project.env.pop(variable, None)


def test_trials_and_shells_follow_the_context_and_get_none_of_its_proxies(project, docker_api):
    socket = docker_api.get_adapter(docker_api.base_url).socket_path
    project.write("job.py", "import os; print(os.environ)")
    path = str(project.folder / "engine")
    with Relay(path, socket) as relay:
        proxies = {"default": {"httpProxy": "http://me:hunter2@127.0.0.1:1"}}
        use_context(project, f"unix://{path}", proxies=proxies)
        project.run("run", "job.py", "--engine=docker", *ONCE)
        assert relay.bytes_sent and "hunter2" not in project.evidence()[0]["output"]
        # Tells which engine the real command talks to.
        real = shutil.which("docker")
        script = f'#!/bin/sh\n{real} context inspect\nexec {real} "$@"\n'
        project.write("bin/docker", script).chmod(0o755)
        project.env["PATH"] = f"{project.folder}/bin:{project.env['PATH']}"
        said = project.run("repro", "--shell", typed="ls\n").stdout
    assert "job.py" in said and f"unix://{path}" in said


class FarEngine(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        facts = {
            "ApiVersion": "1.41",
            "Name": "gpu-2",
            "NCPU": 77,
            "MemTotal": 1,
            "DockerRootDir": "/",
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([] if "/json" in self.path else facts).encode())


def test_an_engine_on_another_machine_is_named_and_has_its_own_size(monkeypatch, capsys):
    with serving(FarEngine) as far:
        # Loopback, under a name that is not taken for this machine's.
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.1:{far.server_port}")
        monkeypatch.setenv("no_proxy", "127.1")
        with Session() as session, open_host("auto", NO_MATRIX, session) as host:
            assert (host.capacity.cores, host.store.space_outside_cache()[1]) == (77, None)
    assert "DOCKER_HOST leads to gpu-2" in capsys.readouterr().err


def test_a_context_over_ssh_is_pointed_to_a_row(project):
    use_context(project, "ssh://127.0.0.1:1")
    project.write("site/paramiko.py", "raise ImportError")
    project.env["PYTHONPATH"] = f"{project.folder}/site:{project.env.get('PYTHONPATH', '')}"
    said = project.run("build", "--engine=docker", status=3).stderr
    assert "Docker context" in said and "`host`" in said


def run_under(project, limits, *arguments):
    command = ["prlimit", f"--nofile={limits}", *COMMAND, "run", *ONCE, *arguments]
    subprocess.run(command, cwd=project.folder, env=project.env, check=True)


def test_every_trial_has_the_same_limit_on_open_files(project, engine):
    project.write("job.py", "")
    run_under(project, "1024:", "job.py", "--engine", engine)
    soft, hard = project.evidence()[0]["host"]["descriptors"]
    assert soft == min(hard, USUAL_DESCRIPTORS) > 1024


def test_a_host_that_allows_fewer_says_so_and_is_blamed_for_running_out(project):
    project.write("job.py", "import sys\nheld = [open('job.py') for _ in range(int(sys.argv[1]))]")
    scenarios = {
        "few": {"script": "job.py", "args": [10]},
        "many": {"script": "job.py", "args": [2000]},
        "asked": {"script": "job.py", "args": [2000], "descriptors": 1024},
    }
    project.write("matrix.yaml", f"{STAND_IN}scenarios: {json.dumps(scenarios)}")
    run_under(project, "1024:1024", "--engine=venv")
    cells = project.by("scenario")
    outcomes = {name: [*cell["outcomes"]] for name, cell in cells.items()}
    assert outcomes == {"few": ["pass"], "many": ["environment"], "asked": ["fd-limit"]}
    assert "allows 1024 open files" in cells["few"]["notes"][0]
    assert "`descriptors: 1024`" in cells["many"]["reasons"][0]


def test_the_base_has_the_file_that_nvidias_older_hook_lists_the_driver_in(docker_api):
    request = Request(["-c", "import os; print(os.path.isfile('/etc/ld.so.cache'))"])
    with Session() as session, open_host("docker", NO_MATRIX, session) as host:
        assert host.launcher.run(host.store.bare(), request).output == "True\n"


def test_containerds_store_needs_room_for_two_copies(engine_that_says, monkeypatch):
    monkeypatch.setattr(ImageBuilder, "missing_layers", lambda _, lock: layers_of(lock))
    plan = make_plan(load(ROOT / "matrix.yaml"), Selection(only=["torch=2.8.0"]))
    lock = plan.locks.find(plan.stacks[0].wanted)

    def needed(**info):
        engine_that_says(DockerRootDir="/proc", **info)
        with Session() as session, open_host("docker", NO_MATRIX, session) as host:
            return host.store.space_to_build(lock), host.store.space_on_another_disk(lock)

    whole, apart = needed(DriverStatus=[])
    doubled, _ = needed(DriverStatus=[["driver-type", "io.containerd.snapshotter.v1"]])
    assert 0 < apart < whole < doubled - 5 * 10**9

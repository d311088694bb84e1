import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from rlmatrix.cli import invoke
from rlmatrix.hosts import opening
from rlmatrix.hosts.containers import engine as docker
from rlmatrix.plan import bugs
from rlmatrix.run import context
from support import cluster, nvidia_stand_in, sshd
from support import index as stand_ins
from support.fake_host import FakeHost
from support.place import Place
from support.project import COMMAND, STAND_IN, Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


KEPT, CACHES = "RLMATRIX_TESTS_CACHE", "RLMATRIX_TESTS_OWN_CACHES"


def pytest_configure(config):
    """Each worker has a cache of its own. All are cleaned at the end, since images share layers."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command compiles rlmatrix anew
    if hasattr(config, "workerinput") or os.environ.get(KEPT):
        return
    folder = os.environ[CACHES] = tempfile.mkdtemp(prefix="rlmatrix-tests-")

    def clean():
        for cache in Path(folder).iterdir():
            if (cache / "base").exists():
                env = {**os.environ, "RLMATRIX_CACHE": str(cache)}
                subprocess.run(
                    [*COMMAND, "clean"], cwd=folder, env=env, capture_output=True, check=True
                )
        shutil.rmtree(folder, ignore_errors=True)

    config.add_cleanup(clean)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    unasked = [name for name in ("extended", "cluster") if name not in config.option.markexpr]
    left_out = [each for each in items if any(map(each.get_closest_marker, unasked))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [each for each in items if each not in left_out]
    items.sort(key=lambda each: not each.get_closest_marker("torch"))  # the longest first
    for each in items:
        if "on_gpus" in each.fixturenames:  # whose cards have one lock each on this machine
            each.add_marker(pytest.mark.xdist_group("stand-in-cards"))
        if each.get_closest_marker("stack"):
            each.add_marker(pytest.mark.timeout(2700 if each.get_closest_marker("torch") else 900))


@pytest.fixture(scope="session", autouse=True)
def cache(worker_id):
    folder = os.path.join(os.environ.get(KEPT) or os.environ[CACHES], worker_id)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLMATRIX_CACHE", folder)
        patch.delenv("RLMATRIX_PYTHON", raising=False)
        yield folder


@functools.cache
def _why_no_docker():
    try:
        docker.connect().close()
    except docker.NoDocker as error:
        return str(error)
    return None


@pytest.fixture(scope="session")
def skip_without():
    def skip(reason):
        if reason:
            (pytest.fail if os.environ.get("RLMATRIX_TESTS_NEED_ALL") else pytest.skip)(reason)

    return skip


@pytest.fixture(scope="session")
def docker_api(skip_without):
    skip_without(_why_no_docker())
    with docker.connect() as api:
        yield api


@pytest.fixture(scope="session", params=["docker", "venv"])
def engine(request):
    if request.param == "docker":
        request.getfixturevalue("docker_api")
    return request.param


@pytest.fixture(scope="session")
def ssh_host(docker_api, skip_without):
    skip_without(sshd.why_not())
    with sshd.host() as place:
        yield place


@pytest.fixture(scope="session")
def kubernetes_host(docker_api, skip_without):
    skip_without(cluster.why_not())
    with cluster.running() as place:
        yield place


REMOTE = [pytest.param(name, marks=pytest.mark.cluster) for name in ("ssh", "kubernetes")]


@pytest.fixture(scope="session", params=REMOTE)
def remote(request):
    return request.getfixturevalue(f"{request.param}_host")


@pytest.fixture(scope="session", params=["docker", "venv", *REMOTE])
def place(request):
    """Every engine, for the contract that they all keep."""
    if request.param == "docker":
        request.getfixturevalue("docker_api")
    is_local = request.param in ("docker", "venv")
    return Place(request.param) if is_local else request.getfixturevalue(f"{request.param}_host")


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    root = tmp_path_factory.mktemp("index")
    stand_ins.fill(root)
    with stand_ins.serving_folder(root) as server:
        yield server


@pytest.fixture(scope="session")
def new_project(tmp_path_factory, index):
    def make():
        folder = tmp_path_factory.mktemp("project")
        made = Project(
            folder, UV_DEFAULT_INDEX=f"{index.url}/simple", RLMATRIX_MIRROR_TORCH=f"{index.url}/whl"
        )
        made.write("matrix.yaml", STAND_IN)
        return made

    return make


@pytest.fixture
def project(new_project):
    """A folder whose matrix has one stack of stand-in wheels."""
    return new_project()


@pytest.fixture(scope="session")
def released_results(tmp_path_factory):
    """The results that d298201 published, which are many and real, and never change."""
    folder = tmp_path_factory.mktemp("released")
    archive = Path(__file__).parent / "project/released/published.tar.xz"
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder


@pytest.fixture
def known_bugs(monkeypatch):
    """Takes the place of the records in bugs/. It starts empty."""
    records = []
    monkeypatch.setattr(bugs, "known", lambda: records)
    return records


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        returned = invoke([*map(str, arguments)])
        captured = capsys.readouterr()
        assert returned == status, captured
        return captured

    return run


@pytest.fixture
def fake(cli, monkeypatch, known_bugs):
    """Takes the place of every host, and of the clock, for the commands of `cli`."""
    host = FakeHost()
    monkeypatch.setattr(opening, "open_host", host.open)
    monkeypatch.setattr(context, "time", host.clock)
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1}\n")  # whose lock ships with rlmatrix
    Path("job.py").write_text("")
    return host


@pytest.fixture
def on_gpus(project, tmp_path):
    """Runs a script with the `current` engine on eight stand-in cards."""
    interpreter = project.run("build", "--engine=venv").stdout.split(": ")[1].strip()
    driver = nvidia_stand_in.compile_driver(tmp_path / "driver")
    project.env.update(LD_LIBRARY_PATH=str(driver), RLMATRIX_SIM_GPUS="8")
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    project.write("job.py", "")
    project.on_gpus = ("run", "--engine=current", "--python", interpreter, "--gpu=real")
    return lambda *arguments, **options: project.run(*project.on_gpus, *arguments, **options)

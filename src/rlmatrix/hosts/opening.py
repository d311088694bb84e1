"""Puts each kind of host together, and takes it apart again."""

import contextlib
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator

from rlmatrix.hosts.capacity import Capacity, Slots
from rlmatrix.hosts.containers import engine, ssh
from rlmatrix.hosts.containers.images import ImageStore
from rlmatrix.hosts.containers.launcher import ContainerLauncher
from rlmatrix.hosts.gpus import hardware
from rlmatrix.hosts.host import Host
from rlmatrix.hosts.processes.current import CurrentStore
from rlmatrix.hosts.processes.launcher import ProcessLauncher
from rlmatrix.hosts.processes.venv import VenvStore, bare_environment
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.errors import CannotRun, EngineFailed
from rlmatrix.system import progress
from rlmatrix.system.session import Session


@contextlib.contextmanager
def open_host(
    where: str, source: MatrixFile, session: Session, python: str | None = None
) -> Iterator[Host]:
    """Open the host that `where` names: a row's `host`, or one of this machine's engines."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):  # layers are made here
        raise CannotRun("trials need Linux on x86-64, natively or in WSL2")
    with contextlib.ExitStack() as cleanup:
        if where.startswith("kubernetes:"):
            yield _cluster_host(where, source, session, cleanup)
        elif where.startswith("ssh:"):
            tunnel = cleanup.enter_context(ssh.Tunnel(where))
            yield _docker_host(ssh.RemoteEngine(tunnel), source, session, cleanup, where)
        elif docker := _connect_here(where):
            yield _docker_host(docker, source, session, cleanup)
        elif where == "current":
            yield _current_host(session, python)
        else:
            yield _venv_host(source, session)


def _connect_here(where: str) -> engine.Engine | None:
    """Connect to this machine's Docker engine, or return None if trials are to be processes."""
    if where not in ("auto", "docker"):
        return None
    try:
        docker = engine.Engine(engine.connect())
    except engine.NoDocker as error:
        if where == "docker":
            raise engine.NoDocker(f"{error}. `--engine venv` needs none.") from None
        progress.say(f"{error}; using the venv engine")
        return None
    if not docker.is_local:
        machine = docker.info.get("Name")
        progress.say(f"{engine.chosen_by()} leads to {machine}, so this machine's rows run there")
    return docker


def _docker_host(
    docker: engine.Engine,
    source: MatrixFile,
    session: Session,
    cleanup: contextlib.ExitStack,
    url: str | None = None,
) -> Host:
    launcher = cleanup.enter_context(contextlib.closing(ContainerLauncher(docker, session)))
    store = ImageStore(docker, launcher, session, source)
    if docker.shares_this_machine:
        capacity = Capacity.here()
    else:
        capacity = Capacity(docker.info["NCPU"], docker.info["MemTotal"])
    kernel = docker.info.get("KernelVersion", "")
    return Host("docker", store, launcher, capacity, hardware.platform_of(kernel), url)


def _venv_host(source: MatrixFile, session: Session) -> Host:
    launcher = ProcessLauncher(session, bare_environment)
    store = VenvStore(launcher, session, source)
    return Host("venv", store, launcher, Capacity.here(), _platform_here())


def _current_host(session: Session, python: str | None) -> Host:
    launcher = ProcessLauncher(session, lambda _interpreter: dict(os.environ))
    # Under nox, rlmatrix has an environment of its own, and nox says which one it came from.
    interpreter = python or os.environ.get("RLMATRIX_PYTHON") or sys.executable
    store = CurrentStore(launcher, interpreter)
    return Host("current", store, launcher, Capacity.here(), _platform_here())


def _platform_here() -> str:
    return hardware.platform_of(os.uname().release)


def _cluster_host(
    url: str, source: MatrixFile, session: Session, cleanup: contextlib.ExitStack
) -> Host:
    if not importlib.util.find_spec("kubernetes"):
        raise CannotRun("Kubernetes needs an extra: install `rlmatrix[kubernetes]`")
    from rlmatrix.hosts.cluster.launcher import PodLauncher
    from rlmatrix.hosts.cluster.registry import Registry

    settings = source.matrix.kubernetes
    if not settings.registry:
        raise EngineFailed("the matrix needs `kubernetes: {registry: ...}` for the images")
    try:
        docker = engine.Engine(engine.connect())
    except engine.NoDocker as error:
        raise EngineFailed(f"its images are built and pushed here, but {error}") from None
    store = _docker_host(docker, source, session, cleanup).store  # checked here, before any push
    registry = Registry(docker.api, settings.registry, session.labels)
    launcher = PodLauncher(url, settings, registry, session)
    cleanup.callback(launcher.close)
    return Host("kubernetes", store, launcher, Slots(settings.max_jobs), url=url)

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
    """`where` is a row's `host`, or one of this machine's engines."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):  # layers are made here
        raise CannotRun("trials need Linux on x86-64, natively or in WSL2")
    with contextlib.ExitStack() as cleanup:
        if where.startswith("kubernetes:"):
            yield _cluster(where, source, session, cleanup)
        elif where.startswith("ssh:"):
            far = ssh.RemoteEngine(cleanup.enter_context(ssh.Tunnel(where)))
            yield _containers(far, source, session, cleanup, where)
        elif where in ("auto", "docker") and (near := _engine_here(required=where == "docker")):
            yield _containers(near, source, session, cleanup)
        else:
            yield _processes(where == "current", source, session, python)


def _engine_here(required: bool) -> engine.Engine | None:
    try:
        found = engine.Engine(engine.connect())
    except engine.NoDocker as error:
        if required:
            raise engine.NoDocker(f"{error}. `--engine venv` needs none.") from None
        progress.say(f"{error}; using the venv engine")
        return None
    if not found.is_local:
        other = found.info.get("Name")
        progress.say(f"{engine.chosen_by()} leads to {other}, so this machine's rows run there")
    return found


def _containers(
    docker: engine.Engine,
    source: MatrixFile,
    session: Session,
    cleanup: contextlib.ExitStack,
    url: str | None = None,
) -> Host:
    launcher = cleanup.enter_context(contextlib.closing(ContainerLauncher(docker, session)))
    info, store = docker.info, ImageStore(docker, launcher, session, source)
    is_here = docker.shares_this_machine
    capacity = Capacity.here() if is_here else Capacity(info["NCPU"], info["MemTotal"])
    kind = hardware.platform_of(info.get("KernelVersion", ""))
    return Host("docker", store, launcher, capacity, kind, url)


def _processes(is_current: bool, source: MatrixFile, session: Session, python: str | None) -> Host:
    here = (Capacity.here(), hardware.platform_of(os.uname().release))
    if not is_current:
        launcher = ProcessLauncher(session, bare_environment)
        return Host("venv", VenvStore(launcher, session, source), launcher, *here)
    launcher = ProcessLauncher(session, lambda _interpreter: dict(os.environ))
    # Under nox, rlmatrix has an environment of its own, and nox says which one it came from.
    interpreter = python or os.environ.get("RLMATRIX_PYTHON") or sys.executable
    return Host("current", CurrentStore(launcher, interpreter), launcher, *here)


def _cluster(url: str, source: MatrixFile, session: Session, cleanup: contextlib.ExitStack) -> Host:
    if not importlib.util.find_spec("kubernetes"):
        raise CannotRun("Kubernetes needs an extra: install `rlmatrix[kubernetes]`")
    from rlmatrix.hosts.cluster.launcher import PodLauncher
    from rlmatrix.hosts.cluster.registry import Registry

    settings = source.matrix.kubernetes
    if not settings.registry:
        raise EngineFailed("the matrix needs `kubernetes: {registry: ...}` for the images")
    try:
        near = engine.Engine(engine.connect())
    except engine.NoDocker as error:
        raise EngineFailed(f"its images are built and pushed here, but {error}") from None
    store = _containers(near, source, session, cleanup).store  # checked here, before any push
    pods = PodLauncher(
        url, settings, Registry(near.api, settings.registry, session.labels), session
    )
    cleanup.callback(pods.close)
    return Host("kubernetes", store, pods, Slots(settings.max_jobs), url=url)

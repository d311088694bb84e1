"""Opens the engine that was asked for."""

import contextlib
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator

from rlmatrix import progress
from rlmatrix.engines import docker
from rlmatrix.engines.current import CurrentEngine
from rlmatrix.engines.engine import Engine
from rlmatrix.engines.ssh import SshEngine
from rlmatrix.engines.tunnel import Tunnel
from rlmatrix.engines.venv import VenvEngine
from rlmatrix.errors import CannotRun
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import Mirrors
from rlmatrix.session import Session


@contextlib.contextmanager
def open_engine(
    name: str, session: Session, base_image: str, mirrors: Mirrors, python: str | None = None
) -> Iterator[Engine]:
    _require_linux()
    with contextlib.closing(_choose(name, session, base_image, mirrors, python)) as engine:
        yield engine


@contextlib.contextmanager
def open_remote(url: str, session: Session, source: MatrixFile) -> Iterator[Engine]:
    _require_linux()  # the layers are made here
    images = (session, source.matrix.base_image, source.mirrors)
    if url.startswith("ssh://"):
        with Tunnel(url) as tunnel, contextlib.closing(SshEngine(tunnel, *images)) as over_ssh:
            yield over_ssh
        return
    if not importlib.util.find_spec("kubernetes"):
        raise CannotRun("Kubernetes needs an extra: install `rlmatrix[kubernetes]`")
    from rlmatrix.engines.cluster.engine import KubernetesEngine

    with contextlib.closing(KubernetesEngine(url, source.matrix.kubernetes, *images)) as cluster:
        yield cluster


def _require_linux() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise CannotRun("trials need Linux on x86-64, natively or in WSL2")


def _choose(
    name: str, session: Session, base_image: str, mirrors: Mirrors, python: str | None
) -> Engine:
    if name == "current":
        return CurrentEngine(session, python or _users_python())
    if name != "venv":
        try:
            return docker.DockerEngine(docker.connect(), session, base_image, mirrors)
        except docker.NoDocker as error:
            if name == "docker":
                raise docker.NoDocker(f"{error}. `--engine venv` needs none.") from None
            progress.say(f"{error}; using the venv engine")
    return VenvEngine(session, mirrors)


def _users_python() -> str:
    """Under nox, rlmatrix has an environment of its own, and nox says which one it came from."""
    return os.environ.get("RLMATRIX_PYTHON") or sys.executable

"""A connection to a Docker engine, here or elsewhere."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException

from rlmatrix.model.errors import GO_ON, CannotRun, EngineFailed, Unavailable
from rlmatrix.model.text import one_line
from rlmatrix.system import tools

LOAD_SECONDS = 3600  # the engine is silent while it unpacks a large image
LOST = (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)


class NoDocker(CannotRun):
    pass


def connect() -> docker.APIClient:
    try:
        api = docker.from_env(timeout=10, max_pool_size=64).api
    except (DockerException, *LOST) as error:
        raise NoDocker(f"cannot reach a Docker engine: {_why_not(error)}") from None
    api.timeout = LOAD_SECONDS
    return api


def _why_not(error: Exception) -> str:
    if "Permission denied" in str(error):
        return "this user may not use its socket"
    if "paramiko" in str(error):  # the SDK's own ssh transport
        return f"{chosen_by()} names one over ssh, which belongs in a driver row's `host`"
    return "it does not answer"


def chosen_by() -> str:
    return "DOCKER_HOST" if os.environ.get("DOCKER_HOST") else "the current Docker context"


@contextlib.contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        tools.raise_if_stopping()
        raise Unavailable(f"the engine refused: {one_line(str(error.explanation))}") from None
    except LOST:
        tools.raise_if_stopping()
        raise EngineFailed(f"lost the Docker engine. When it is back, {GO_ON}.") from None


class Engine:
    @engine_errors()
    def __init__(self, api: docker.APIClient) -> None:
        self.api, self.info = api, api.info()
        self.is_local = urlsplit(api.base_url).hostname in ("localhost", "127.0.0.1", "::1")

    @property
    def shares_this_machine(self) -> bool:
        """Its cores, memory and disk. Docker Desktop has those of a virtual machine."""
        return self.is_local and self.info.get("OperatingSystem") != "Docker Desktop"

    @property
    def is_a_snap(self) -> bool:
        return str(self.info.get("DockerRootDir")).startswith("/var/snap/")

    def free_bytes(self, folders: Sequence[str]) -> list[int]:
        """Of those that can be seen from here."""
        seen = filter(os.path.exists, folders if self.shares_this_machine else ())
        return [shutil.disk_usage(each).free for each in seen]

    def is_apart_from(self, path: Path, folders: Sequence[str]) -> bool:
        """Whether those folders of the engine's are known to be on other file systems."""
        if not self.shares_this_machine:
            return not self.is_local
        devices = {os.stat(each).st_dev for each in filter(os.path.exists, folders)}
        return bool(devices) and path.stat().st_dev not in devices

    def command_environment(self) -> dict[str, str]:
        """In which `docker` reaches this engine. It follows the same variables and context."""
        return dict(os.environ)

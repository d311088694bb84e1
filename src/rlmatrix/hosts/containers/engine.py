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

from rlmatrix.model.errors import HOW_TO_RESUME, CannotRun, EngineFailed, Unavailable
from rlmatrix.model.text import one_line
from rlmatrix.system import tools

LOAD_SECONDS = 3600  # the engine is silent while it unpacks a large image
LOST = (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)


class NoDocker(CannotRun):
    """No Docker engine can be reached."""


def connect() -> docker.APIClient:
    """Connect to the engine that the `docker` command would use."""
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
    """Return the name of the setting that chooses the engine, for a message."""
    return "DOCKER_HOST" if os.environ.get("DOCKER_HOST") else "the current Docker context"


@contextlib.contextmanager
def engine_errors() -> Iterator[None]:
    """Turn the Docker SDK's errors into rlmatrix's, or into Stopped if the run is ending."""
    try:
        yield
    except APIError as error:
        tools.raise_if_stopping()
        raise Unavailable(f"the engine refused: {one_line(str(error.explanation))}") from None
    except LOST:
        tools.raise_if_stopping()
        raise EngineFailed(f"lost the Docker engine. When it is back, {HOW_TO_RESUME}.") from None


class Engine:
    """A Docker engine, with what it says of itself in `info`."""

    @engine_errors()
    def __init__(self, api: docker.APIClient) -> None:
        self.api = api
        self.info = api.info()
        self.is_local = urlsplit(api.base_url).hostname in ("localhost", "127.0.0.1", "::1")

    @property
    def shares_this_machine(self) -> bool:
        """Whether it has this machine's cores, memory and disk. Docker Desktop has a VM's."""
        return self.is_local and self.info.get("OperatingSystem") != "Docker Desktop"

    @property
    def is_a_snap(self) -> bool:
        return str(self.info.get("DockerRootDir")).startswith("/var/snap/")

    def free_bytes(self, folders: Sequence[str]) -> list[int]:
        """Return the free space in each of the engine's folders that can be seen from here."""
        if not self.shares_this_machine:
            return []
        return [shutil.disk_usage(folder).free for folder in folders if os.path.exists(folder)]

    def is_apart_from(self, path: Path, folders: Sequence[str]) -> bool:
        """Return whether the engine's folders are known to be on other file systems than `path`."""
        if not self.shares_this_machine:
            return not self.is_local
        devices = {os.stat(folder).st_dev for folder in folders if os.path.exists(folder)}
        return bool(devices) and path.stat().st_dev not in devices

    def command_environment(self) -> dict[str, str]:
        """Return the environment in which the `docker` command reaches this engine.

        That command follows the same variables and context as `connect`.
        """
        return dict(os.environ)

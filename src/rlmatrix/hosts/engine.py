"""A connection to a Docker engine, here or elsewhere."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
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
        denied = "Permission denied" in str(error)
        cause = "this user may not use its socket" if denied else "it does not answer"
        raise NoDocker(f"cannot reach a Docker engine: {cause}") from None
    api.timeout = LOAD_SECONDS
    return api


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

    def free_bytes(self, folders: Sequence[str]) -> list[int]:
        return [shutil.disk_usage(each).free for each in folders if os.path.exists(each)]

    def command_environment(self) -> dict[str, str]:
        """Without DOCKER_HOST, `docker` would follow a context that the SDK knows nothing of."""
        return {"DOCKER_HOST": "unix:///var/run/docker.sock", **os.environ}

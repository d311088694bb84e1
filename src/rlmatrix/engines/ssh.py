"""The `docker` engine on another host."""

import os
import re
import shlex
from typing import Any

import docker
from docker.errors import DockerException
from docker.transport import UnixHTTPAdapter

from rlmatrix.engines.docker import LOAD_SECONDS, LOST, DockerEngine
from rlmatrix.engines.tunnel import Tunnel
from rlmatrix.errors import EngineFailed
from rlmatrix.matrix.model import Mirrors
from rlmatrix.session import Session

_SECONDS_TO_ANSWER = 60


class _OnePool(UnixHTTPAdapter):
    """The SDK keeps connections apart by URL, and here each one is an ssh session."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost", proxies)


class SshEngine(DockerEngine):
    def __init__(self, tunnel: Tunnel, session: Session, base_image: str, mirrors: Mirrors) -> None:
        self.host, self._tunnel = tunnel.url, tunnel
        try:
            api = docker.APIClient(tunnel.address, timeout=_SECONDS_TO_ANSWER)
        except (DockerException, *LOST):
            cause = tunnel.complaint() or "no answer in time"
            raise EngineFailed(f"cannot reach its Docker engine: {cause}") from None
        api.close()
        api.mount("http+docker://", _OnePool(f"http+{tunnel.address}", max_pool_size=64))
        api.timeout = LOAD_SECONDS
        super().__init__(api, session, base_image, mirrors)
        if (kind := self._info.get("Architecture")) not in ("x86_64", "amd64"):
            raise EngineFailed(f"it is {kind}, and stacks are for x86-64")

    def size(self) -> tuple[int, int]:
        return self._info["NCPU"], self._info["MemTotal"]

    def free_bytes(self) -> int | None:
        table = self._tunnel.output_of(f"df -Pk {shlex.join(self._folders)} || true")
        return min((int(each) * 1024 for each in re.findall(r"(\d+) +\d+% ", table)), default=None)

    def _client_environment(self) -> dict[str, str]:
        others = {name: text for name, text in os.environ.items() if not name.startswith("DOCKER_")}
        return {**others, "DOCKER_HOST": self._tunnel.address}

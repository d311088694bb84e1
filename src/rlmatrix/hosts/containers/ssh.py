"""A local socket whose connections reach a remote Docker engine through the user's own ssh."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.errors import DockerException
from docker.transport import UnixHTTPAdapter

from rlmatrix.hosts.containers.engine import LOAD_SECONDS, LOST, Engine
from rlmatrix.model.errors import EngineFailed
from rlmatrix.model.text import one_line
from rlmatrix.system import files

_SECONDS_TO_ANSWER = 60
_OPTIONS = {
    "BatchMode": "yes",  # a prompt would wait unseen
    "ConnectTimeout": 15,
    "ServerAliveInterval": 10,
    "ServerAliveCountMax": 3,
    # One login serves all connections, and ends by itself if we are killed.
    "ControlMaster": "auto",
    "ControlPersist": 60,
    "ClearAllForwardings": "yes",
    "RemoteCommand": "none",
}


class Tunnel:
    def __init__(self, url: str) -> None:
        if not shutil.which("ssh"):
            raise EngineFailed("this machine has no `ssh` command")
        self.url = url
        # Not in the cache, whose path may be too long for a socket.
        self._folder = Path(tempfile.mkdtemp(prefix="rlmatrix-"))
        self.address = f"unix://{self._folder}/docker"
        self._listener = socket.socket(socket.AF_UNIX)
        self._connections: list[subprocess.Popen[bytes]] = []
        self._server = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> "Tunnel":
        (self._folder / "log").touch()
        self._listener.bind(str(self._folder / "docker"))
        self._listener.listen()
        self._server.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._server.join()
        self._listener.close()
        for connection in self._connections:
            connection.kill()
            connection.wait()
        if (self._folder / "control").exists():
            self._ask(self._ssh("-O", "exit"))
        files.remove_tree(self._folder)

    def complaint(self) -> str:
        """The end of what ssh, or the command that it ran, has said."""
        lines = (self._folder / "log").read_text(errors="replace").splitlines()
        return one_line(" ".join(lines[-2:]))

    def output_of(self, command: str) -> str:
        """Empty if it fails."""
        return self._ask([*self._ssh(), command])

    def _ask(self, command: list[str]) -> str:
        with contextlib.suppress(subprocess.SubprocessError):
            nothing = subprocess.DEVNULL
            said = subprocess.check_output(command, stdin=nothing, stderr=nothing, timeout=30)
            return said.decode(errors="replace")
        return ""

    def _ssh(self, *more: str) -> list[str]:
        parts = urlsplit(self.url)
        user, _, host = parts.netloc.removesuffix(f":{parts.port}").rpartition("@")
        options = {**_OPTIONS, "ControlPath": self._folder / "control"}
        return [
            *("ssh", "-T", *more, *(f"-o{name}={value}" for name, value in options.items())),
            *(("-l", user) if user else ()),
            *(("-p", str(parts.port)) if parts.port else ()),
            *("--", host.strip("[]")),
        ]

    def _serve(self) -> None:
        command = [*self._ssh(), "docker system dial-stdio"]
        with contextlib.suppress(OSError), (self._folder / "log").open("a") as log:
            while True:
                with self._listener.accept()[0] as client:
                    end = client.fileno()
                    started = subprocess.Popen(
                        command, stdin=end, stdout=end, stderr=log, start_new_session=True
                    )
                alive = (each for each in self._connections if each.poll() is None)
                self._connections = [*alive, started]


class _OnePool(UnixHTTPAdapter):
    """The SDK keeps connections apart by URL, and here each one is an ssh session."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost", proxies)


class RemoteEngine(Engine):
    def __init__(self, tunnel: Tunnel) -> None:
        try:
            api = docker.APIClient(tunnel.address, timeout=_SECONDS_TO_ANSWER)
        except (DockerException, *LOST):
            cause = tunnel.complaint() or "no answer in time"
            raise EngineFailed(f"cannot reach its Docker engine: {cause}") from None
        api.close()
        api.mount("http+docker://", _OnePool(f"http+{tunnel.address}", max_pool_size=64))
        api.timeout = LOAD_SECONDS
        super().__init__(api)
        self._tunnel, self.is_local = tunnel, False
        if (kind := self.info.get("Architecture")) not in ("x86_64", "amd64"):
            raise EngineFailed(f"it is {kind}, and stacks are for x86-64")

    def free_bytes(self, folders: Sequence[str]) -> list[int]:
        table = self._tunnel.output_of(f"df -Pk {shlex.join(folders)} || true")
        return [int(each) * 1024 for each in re.findall(r"(\d+) +\d+% ", table)]

    def command_environment(self) -> dict[str, str]:
        others = {name: text for name, text in os.environ.items() if not name.startswith("DOCKER_")}
        return {**others, "DOCKER_HOST": self._tunnel.address}

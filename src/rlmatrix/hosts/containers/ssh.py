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
    """While it is entered, each connection to `address` is an ssh session to the remote engine."""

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
            _run_quietly(self._ssh_command("-O", "exit"))
        files.remove_tree(self._folder)

    def complaint(self) -> str:
        """Return the end of what ssh, or the command that it ran, has said."""
        lines = (self._folder / "log").read_text(errors="replace").splitlines()
        return one_line(" ".join(lines[-2:]))

    def output_of(self, command: str) -> str:
        """Run a command on the remote host, and return its output, which is empty if it fails."""
        return _run_quietly([*self._ssh_command(), command])

    def _ssh_command(self, *arguments: str) -> list[str]:
        url = urlsplit(self.url)
        user, _, host = url.netloc.removesuffix(f":{url.port}").rpartition("@")
        options = {**_OPTIONS, "ControlPath": self._folder / "control"}
        command = ["ssh", "-T", *arguments]
        command += [f"-o{name}={value}" for name, value in options.items()]
        if user:
            command += ["-l", user]
        if url.port:
            command += ["-p", str(url.port)]
        return [*command, "--", host.strip("[]")]

    def _serve(self) -> None:
        """Start an ssh for each connection, until the listener is shut down."""
        command = [*self._ssh_command(), "docker system dial-stdio"]
        with contextlib.suppress(OSError), (self._folder / "log").open("a") as log:
            while True:
                client, _ = self._listener.accept()
                with client:
                    started = subprocess.Popen(
                        command,
                        stdin=client.fileno(),
                        stdout=client.fileno(),
                        stderr=log,
                        start_new_session=True,
                    )
                alive = [process for process in self._connections if process.poll() is None]
                self._connections = [*alive, started]


def _run_quietly(command: list[str]) -> str:
    try:
        output = subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=30
        )
    except subprocess.SubprocessError:
        return ""
    return output.decode(errors="replace")


class _OnePool(UnixHTTPAdapter):
    """Shares connections between URLs. The SDK keeps them apart, and each is an ssh session."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost", proxies)


class RemoteEngine(Engine):
    """The Docker engine at the other end of a tunnel."""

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
        self._tunnel = tunnel
        self.is_local = False
        architecture = self.info.get("Architecture")
        if architecture not in ("x86_64", "amd64"):
            raise EngineFailed(f"it is {architecture}, and stacks are for x86-64")

    def free_bytes(self, folders: Sequence[str]) -> list[int]:
        table = self._tunnel.output_of(f"df -Pk {shlex.join(folders)} || true")
        return [int(kibibytes) * 1024 for kibibytes in re.findall(r"(\d+) +\d+% ", table)]

    def command_environment(self) -> dict[str, str]:
        others = {name: text for name, text in os.environ.items() if not name.startswith("DOCKER_")}
        return {**others, "DOCKER_HOST": self._tunnel.address}

"""A local socket whose connections reach a remote Docker engine through the user's own ssh."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

from rlmatrix import files
from rlmatrix.errors import EngineFailed
from rlmatrix.text import one_line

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

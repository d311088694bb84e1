"""Runs a trial as a process of this machine. The `venv` and `current` engines share it."""

import os
import shutil
import subprocess
import sys
import tempfile
from abc import abstractmethod
from pathlib import Path

from rlmatrix import files, tools
from rlmatrix.engines import checks, hardware
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import CannotRun, Unavailable
from rlmatrix.session import Session
from rlmatrix.text import one_line
from rlmatrix.trial.evidence import Evidence, Host
from rlmatrix.trial.request import SUPERVISOR_ALLOWANCE, Request


class LocalEngine(Engine):
    """A handle is the path of an interpreter."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.platform = hardware.platform_of(os.uname().release)

    @abstractmethod
    def environment(self, interpreter: str) -> dict[str, str]: ...

    def run(self, handle: str, request: Request) -> Evidence:
        folder = Path(tempfile.mkdtemp(dir=self._session.folder))
        try:
            request.write_to(folder, contained=False)
            self._supervise(handle, request, folder)
            if request.keep_cores_in and any((folder / "cores").iterdir()):
                shutil.move(folder / "cores", request.keep_cores_in)
            return Evidence.parse((folder / "evidence.json").read_bytes())
        finally:
            files.remove_tree(folder)

    def open_shell(self, handle: str, request: Request) -> None:
        folder = Path(tempfile.mkdtemp(dir=self._session.folder))
        request.write_to(folder, contained=False)
        command: list[str | Path] = [handle, folder / "harness/replay.py", "--shell"]
        tools.interact(command, self._environment_for(handle, request))

    def _environment_for(self, interpreter: str, request: Request) -> dict[str, str]:
        env = self.environment(interpreter)
        if request.simulated:
            env.pop("CUDA_VISIBLE_DEVICES", None)  # it speaks of the real ones
        elif request.gpus != ():
            env["CUDA_VISIBLE_DEVICES"] = ",".join(request.gpus or ())
        return env

    def _supervise(self, interpreter: str, request: Request, folder: Path) -> None:
        env = self._environment_for(interpreter, request)
        command: list[str | Path] = [interpreter, folder / "harness/supervise.py", folder]
        # Its input stays open for as long as we live; when that closes, it ends the trial.
        with (
            (folder / "supervisor.log").open("w") as log,
            tools.started(
                command, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log
            ) as process,
        ):
            try:
                process.wait(request.timeout + SUPERVISOR_ALLOWANCE)
            except subprocess.TimeoutExpired:
                process.kill()
        if not (folder / "evidence.json").exists():
            said = one_line((folder / "supervisor.log").read_text(errors="replace")[-300:])
            raise Unavailable(f"the trial left no evidence (status {process.returncode}): {said}")

    def find_gpus(self, required: bool) -> Host | None:
        sign = hardware.nvidia_sign()
        if not sign and not required:
            return None
        host = checks.probe(self, sys.executable)
        if problem := checks.gpu_problem(host):
            found = f"this host has an NVIDIA device ({sign}), but " if sign else ""
            raise CannotRun(
                f"{found}CUDA finds no usable GPU: {problem}. Check that `nvidia-smi` works as "
                "this user and that CUDA_VISIBLE_DEVICES hides nothing, or use `--gpu simulated`."
            )
        return host

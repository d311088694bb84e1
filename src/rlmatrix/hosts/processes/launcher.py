"""The launcher that runs a trial as a process of this machine."""

import contextlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rlmatrix.hosts import payload
from rlmatrix.hosts.gpus import hardware, probing, remedies
from rlmatrix.hosts.host import Launcher
from rlmatrix.model.errors import CannotRun, Unavailable
from rlmatrix.model.evidence import Evidence, HostFacts
from rlmatrix.model.request import SUPERVISOR_ALLOWANCE, Request
from rlmatrix.system import files, paths, progress, tools
from rlmatrix.system.session import Session

_POLL_SECONDS = 1


class ProcessLauncher(Launcher):
    """Runs trials on this machine.

    A handle is the path of an interpreter, and `environment` returns the variables to run it with.
    """

    def __init__(self, session: Session, environment: Callable[[str], dict[str, str]]) -> None:
        self._session = session
        self._environment = environment

    def run(self, handle: str, request: Request) -> Evidence:
        folder = Path(tempfile.mkdtemp(dir=self._session.folder))
        evidence = None
        try:
            payload.write(request, folder, contained=False)
            self._supervise(handle, request, folder)
            if request.keep_cores_in and any((folder / "cores").iterdir()):
                shutil.move(folder / "cores", request.keep_cores_in)
            if request.artifacts:
                payload.keep_artifacts(request, folder / payload.ARTIFACTS)
            evidence = payload.parse_evidence((folder / "evidence.json").read_bytes())
            return evidence
        finally:
            if payload.is_to_be_kept(request, evidence) and not tools.stopping.is_set():
                kept = shutil.move(folder, paths.cache("kept") / f"{request.keep_as}")
                progress.say(f"kept its folder, {kept}")
            files.remove_tree(folder)

    def open_shell(self, handle: str, request: Request) -> None:
        folder = Path(tempfile.mkdtemp(dir=self._session.folder))
        payload.write(request, folder, contained=False)
        command: list[str | Path] = [handle, folder / "harness/shell.py"]
        tools.interact(command, self._environment_for(handle, request))

    def _environment_for(self, interpreter: str, request: Request) -> dict[str, str]:
        env = self._environment(interpreter)
        if request.passed:
            env[payload.PASSED_VARIABLE] = request.passed_json
        if request.simulated:
            env.pop("CUDA_VISIBLE_DEVICES", None)  # it speaks of the real ones
        elif request.gpus != ():  # () means every card, and None means none
            env["CUDA_VISIBLE_DEVICES"] = ",".join(request.gpus or ())
        return env

    def _supervise(self, interpreter: str, request: Request, folder: Path) -> None:
        """Run the supervisor to its end. Raises Unavailable if it leaves no evidence."""
        env = self._environment_for(interpreter, request)
        command: list[str | Path] = [interpreter, folder / "harness/supervise.py", folder]
        # Its input stays open for as long as we live; when that closes, it ends the trial.
        with (
            (folder / "supervisor.log").open("w") as log,
            (folder / "supervisor.log").open("rb") as log_reader,
            tools.started(
                command,
                outlives_a_stop=request.can_wrap_up,
                env=env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            ) as process,
        ):
            end = time.monotonic() + request.timeout + SUPERVISOR_ALLOWANCE
            while process.poll() is None and time.monotonic() < end:
                if request.can_wrap_up and tools.stopping.is_set():
                    _wrap_up(process, folder)
                    break
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                payload.pass_on_progress(request, log_reader.read())
            process.kill()
        if not (folder / "evidence.json").exists():
            tools.raise_if_stopping()
            last = payload.last_words((folder / "supervisor.log").read_bytes())
            raise Unavailable(f"the trial left no evidence (status {process.returncode}): {last}")

    def find_gpus(
        self, bare: Callable[[], str], *, required: bool, driver: str | None = None
    ) -> HostFacts | None:
        sign = hardware.nvidia_sign()
        if not sign and not required:
            return None
        host = probing.probe(self, bare())
        if problem := probing.gpu_problem(host):
            message = f"CUDA finds no usable GPU: {problem}. {remedies.advise_on_no_gpu(problem)}"
            if sign:
                message = f"this host has an NVIDIA device ({sign}), but {message}"
            raise CannotRun(message)
        return host


def _wrap_up(supervisor: "subprocess.Popen[str]", folder: Path) -> None:
    """Ask the workload to report what it has. Raises Stopped unless it does so in time."""
    (folder / payload.WRAP_UP).parent.mkdir(exist_ok=True)
    (folder / payload.WRAP_UP).touch()
    try:
        supervisor.wait(payload.SECONDS_TO_WRAP_UP)
    except subprocess.TimeoutExpired:
        raise tools.Stopped from None

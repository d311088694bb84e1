"""Runs the host's programs, and stops them when the run stops."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rlmatrix.model import credentials
from rlmatrix.model.errors import CannotRun, Unavailable
from rlmatrix.model.text import one_line, without_url_paths
from rlmatrix.system import logs

stopping = threading.Event()
_running: set["subprocess.Popen[str]"] = set()


class Stopped(Exception):
    """The run is ending, so this work was given up. It says nothing about a stack."""


class Failed(Unavailable):
    """A program ended with a status other than 0."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def raise_if_stopping() -> None:
    if stopping.is_set():
        raise Stopped


def stop_all() -> None:
    """End the programs that are running, and let no other start."""
    stopping.set()
    for process in list(_running):
        _terminate(process)


@contextlib.contextmanager
def background_thread() -> Iterator[ThreadPoolExecutor]:
    """Yield another thread, and wait for the work that it has begun unless the user interrupts."""
    worker = ThreadPoolExecutor(1)
    try:
        try:
            yield worker
        except Exception:
            worker.shutdown(cancel_futures=True)
            raise
        worker.shutdown()
    except KeyboardInterrupt:
        stop_all()
        worker.shutdown(cancel_futures=True)
        raise


def _terminate(process: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)


@contextlib.contextmanager
def started(
    command: list[str | Path], *, outlives_a_stop: bool = False, **options: Any
) -> Iterator["subprocess.Popen[str]"]:
    """Start a program, which ends when the run stops unless the caller will see to that."""
    raise_if_stopping()
    # In its own session, so that Ctrl-C cannot pass for the program's own failure.
    with subprocess.Popen(
        command, text=True, errors="replace", start_new_session=True, **options
    ) as process:
        if not outlives_a_stop:
            _running.add(process)
        try:
            raise_if_stopping()
            yield process
        except BaseException:
            _terminate(process)
            raise
        finally:
            _running.discard(process)
    if not outlives_a_stop:
        raise_if_stopping()


def interact(command: list[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Give a program the terminal, and with it Ctrl-C."""
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        subprocess.run(command, env=env, check=False)
    finally:
        signal.signal(signal.SIGINT, previous)


def run(
    purpose: str,
    *command: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> str:
    """Run a program and return its output. `purpose` completes "could not" in errors."""
    logs.note(f"$ {shlex.join(map(str, command))}")
    with started(
        list(command),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=env,
        cwd=cwd,
    ) as process:
        stdout, stderr = process.communicate()
    logs.write(f"{stdout}{stderr}[exit status {process.returncode}]")
    if "No space left on device" in stderr:
        raise CannotRun(f"could not {purpose}: the disk is full. `rlmatrix clean` frees space.")
    if process.returncode:
        # uv tells of its progress first, with this machine's paths.
        cause = re.split(r"(?m)^(?=error:| *\N{MULTIPLICATION SIGN})", stderr, maxsplit=1)[-1]
        cause = credentials.masked(without_url_paths(cause or stdout))  # before it is cut
        message = f"could not {purpose}: {one_line(cause[-700:], 700)}"
        raise Failed(message, stdout + stderr)
    return stdout

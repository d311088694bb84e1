"""What a process of the trial tells the supervisor: one JSON line an event, in a shared file."""

import json
import os
import signal
import sys
import time
from typing import NoReturn

# Asks a process for its Python stack. Not SIGUSR1, which workloads use themselves.
DUMP_SIGNAL = signal.SIGRTMIN + 7
FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
_path = os.environ.get("RLMATRIX_EVENTS")
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CLOEXEC
_spare_descriptor = os.open(_path, _FLAGS) if _path else -1


def emit(event: str, **fields: object) -> None:
    """Write an event for the supervisor. Outside a trial, do nothing."""
    if not _path:
        return
    record = {"event": event, "pid": os.getpid(), "at": time.monotonic(), **fields}
    line = json.dumps(record, default=str).encode() + b"\n"
    try:
        # Opened anew, because a workload may have closed our descriptor and reused its number.
        descriptor = os.open(_path, _FLAGS)
    except OSError:
        os.write(_spare_descriptor, line)  # out of descriptors, which is worth reporting
        return
    try:
        os.write(descriptor, line)
    finally:
        os.close(descriptor)


def phase(name: str) -> None:
    """Say what the trial is doing. After this or `step`, silence counts as a stall."""
    emit("phase", name=str(name))


def step(number: int) -> None:
    """Say how far the workload has got."""
    emit("step", number=int(number))


def fact(**facts: object) -> None:
    """Add values to the trial's evidence. A later one replaces an earlier one of its name."""
    emit("facts", facts=facts)


def give_up(reason: str) -> NoReturn:
    """End a trial that could not set up what it is meant to test."""
    emit("not_run", reason=reason)
    sys.exit(1)

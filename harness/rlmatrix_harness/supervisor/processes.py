"""What is known of each process of the trial."""

import os
import signal
import time
from dataclasses import dataclass, field
from typing import Any

from rlmatrix_harness import procfs


@dataclass
class Process:
    """One process, with the fields that it has in the evidence."""

    pid: int
    parent: int | None = None
    command: str = ""
    role: str | None = None
    ended_at: float | None = None
    exit_code: int | None = None
    signal: str | None = None
    # Signals that a process of the trial sent it, and when each first came.
    received: dict[str, float] = field(default_factory=dict)
    # "end" when the trial was over, "memory" at the memory limit.
    killed_for: str | None = None
    left_behind: bool = False
    exit_was_planned: bool = False
    ended_its_group: bool = False
    exit_error: dict[str, Any] | None = None
    unnoticed: bool = False  # no process of the trial read how it ended
    began_work: bool = False
    was_busy: bool = False
    fault: dict[str, Any] | None = None
    python_stack: str | None = None
    native_stacks: list[list[dict[str, Any]]] = field(default_factory=list)
    took_context: bool = False
    context_gpu: str | None = None
    context_stack: str | None = None

    def end(self, status: int, at: float | None = None) -> None:
        """Record how it ended, from waitpid's status, unless that is known already."""
        if self.ended_at is not None:
            return
        self.ended_at = at or time.monotonic()
        if self.fault:  # even if another thread exited while its stack was being taken
            self.signal = self.fault["signal"]
        elif os.WIFSIGNALED(status):
            self.signal = signal_name(os.WTERMSIG(status))
        else:
            self.exit_code = os.WEXITSTATUS(status)

    def receive(self, number: int, at: float | None = None) -> None:
        self.received.setdefault(signal_name(number), at or time.monotonic())


class ProcessTable(dict[int, Process]):
    """The processes by their ids. Looking one up adds it."""

    def __missing__(self, pid: int) -> Process:
        status = procfs.status(pid)
        self[pid] = Process(pid, status.parent if status else None, procfs.command(pid))
        return self[pid]

    def on_wait(self, pid: int, status: int) -> None:
        """Record an end that waitpid gave the supervisor.

        It hears of an end as the tracer, before the parent can, and as the heir of orphans.
        """
        process = self[pid]
        parent = self.get(process.parent or 0)
        is_heard_again = process.ended_at is not None
        parent_can_notice = (
            parent is not None
            and parent.ended_at is None
            and not procfs.ignores(parent.pid, signal.SIGCHLD)
        )
        if is_heard_again or not parent_can_notice:
            process.unnoticed = True
        process.end(status)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"

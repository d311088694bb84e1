"""Tells a workload that is stuck from one that is slow, by what it does and not by the clock."""

import time
from collections import deque
from typing import NamedTuple

from rlmatrix_harness.procfs import Status

# A process that computes for this many times the allowed silence, and reports nothing, is spinning.
_SPIN_FACTOR = 4
_IDLE_SHARE = 0.2
_LONGEST_TICK = 1


class Clock:
    """Counts the seconds for which the trial has been able to run.

    It is read many times a second, so a long gap is a paused container or a suspended host.
    """

    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._seconds = 0.0

    def now(self) -> float:
        before = self._read_at
        self._read_at = time.monotonic()
        self._seconds += min(self._read_at - before, _LONGEST_TICK)
        return self._seconds


class _Sample(NamedTuple):
    at: float
    cpu_seconds: float  # of all processes together
    runnable: list[int]  # the processes that want to run


class StallWatch:
    """Finds a stall: idleness for `allowed_silence`, or computing for `longest_silence`."""

    def __init__(self, allowed_silence: float, longest_silence: float | None = None) -> None:
        self._allowed = allowed_silence
        # A share of it may be busy, and what is left must still be as long as is allowed.
        self._window = allowed_silence / (1 - _IDLE_SHARE)
        self.longest_silence = longest_silence or _SPIN_FACTOR * allowed_silence
        self._silent_since: float | None = None
        self._cpu_at_start: dict[int, float] = {}  # of the silence, by process
        self._samples: deque[_Sample] = deque()

    def is_stalled(self, now: float, progressed_at: float, alive: list[Status]) -> bool:
        """Take a sample of the processes, and return whether they are stuck."""
        if progressed_at != self._silent_since:
            self._silent_since = progressed_at
            self._cpu_at_start = {}
        most_spent = 0.0
        for process in alive:
            at_start = self._cpu_at_start.setdefault(process.pid, process.cpu_seconds)
            most_spent = max(most_spent, process.cpu_seconds - at_start)
        self._take_sample(now, alive)
        if now - progressed_at < self._allowed:
            return False
        is_spinning = most_spent > self.longest_silence
        return is_spinning or self._is_idle()

    def busy(self) -> list[int]:
        """Return the processes that have mostly wanted to run of late."""
        pids = []
        for pid in self._samples[-1].runnable:
            times_runnable = sum(pid in sample.runnable for sample in self._samples)
            if times_runnable > len(self._samples) / 2:
                pids.append(pid)
        return pids

    def _take_sample(self, now: float, alive: list[Status]) -> None:
        cpu_seconds = sum(process.cpu_seconds for process in alive)
        # On a loaded host a process uses little CPU, but it is runnable or waiting for the disk.
        runnable = [process.pid for process in alive if process.state in "RD"]
        self._samples.append(_Sample(now, cpu_seconds, runnable))
        while now - self._samples[0].at > self._window:
            self._samples.popleft()

    def _is_idle(self) -> bool:
        samples = self._samples
        if len(samples) < self._allowed:  # the supervisor itself was held up
            return False
        cpu_seconds = [sample.cpu_seconds for sample in samples]
        used_little_cpu = max(cpu_seconds) - min(cpu_seconds) < _IDLE_SHARE * self._window
        times_runnable = sum(1 for sample in samples if sample.runnable)
        was_seldom_runnable = times_runnable < _IDLE_SHARE * len(samples)
        return used_little_cpu and was_seldom_runnable

"""Tells a workload that is stuck from one that is slow, by what it does and not by the clock."""

from collections import deque

from rlmatrix_harness.procfs import Status

# A process that computes for this many times the allowed silence, and reports nothing, is spinning.
_SPIN_FACTOR = 4
_IDLE_SHARE = 0.2


class StallWatch:
    def __init__(self, allowed_silence: float) -> None:
        self._allowed = allowed_silence
        self._since: float | None = None
        self._cpu_at_start: dict[int, float] = {}
        self._samples: deque[tuple[float, float, bool]] = deque()

    def is_stalled(self, now: float, progressed_at: float, alive: list[Status]) -> bool:
        if progressed_at != self._since:
            self._since, self._cpu_at_start = progressed_at, {}
        spent = [
            process.cpu_seconds - self._cpu_at_start.setdefault(process.pid, process.cpu_seconds)
            for process in alive
        ]
        # On a loaded host a process uses little CPU, but it is runnable or waiting for the disk.
        wants_to_run = any(process.state in "RD" for process in alive)
        self._samples.append((now, sum(process.cpu_seconds for process in alive), wants_to_run))
        while now - self._samples[0][0] > self._allowed:
            self._samples.popleft()
        if now - progressed_at < self._allowed:
            return False
        return max(spent, default=0) > _SPIN_FACTOR * self._allowed or self._is_idle()

    def _is_idle(self) -> bool:
        _, cpu_seconds, wanted = zip(*self._samples, strict=True)
        # Too few samples means that the supervisor itself was held up.
        return (
            len(wanted) >= self._allowed
            and max(cpu_seconds) - min(cpu_seconds) < _IDLE_SHARE * self._allowed
            and sum(wanted) < _IDLE_SHARE * len(wanted)
        )

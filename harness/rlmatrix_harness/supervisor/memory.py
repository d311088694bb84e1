"""Host memory, /dev/shm and the kernel's count of OOM kills."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rlmatrix_harness import procfs

_MAX_SAMPLES = 200


class Sample(NamedTuple):
    """The bytes in use at one time. It is a row of the evidence's `memory_over_time`."""

    at: float
    host: int
    shm: int
    gpu: int | None


def oom_kills(cgroups: Path = Path("/sys/fs/cgroup"), membership: str = "/proc/self/cgroup") -> int:
    """Return how many processes of this cgroup the kernel has killed for lack of memory."""
    for line in procfs.read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if "memory" in controllers.split(","):  # version 1 of cgroups
            root = cgroups / "memory"
            counters = "memory.oom_control"
        elif not controllers:  # version 2
            root = cgroups
            counters = "memory.events"
        else:
            continue
        # A container has its own group mounted at the root, whatever name the host gives it.
        for folder in (root / group.lstrip("/"), root):
            count = procfs.number_after("oom_kill", str(folder / counters))
            if count is not None:
                return count
    return 0


def _shm_used() -> int:
    try:
        return shutil.disk_usage("/dev/shm").used
    except OSError:
        return 0


class MemoryWatch:
    """Follows the trial's memory. It is given a `limit` only where no cgroup enforces that."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._shm_before = _shm_used()
        self._kills_before = oom_kills()
        self.peak_host = 0
        self.peak_shm = 0
        self.over_time: list[Sample] = []
        self._interval = 0.0

    def sample(self, pids: Iterable[int], at: float, gpu: int | None) -> int | None:
        """Measure the processes. If they pass the limit, return the largest, to be killed."""
        shm = max(0, _shm_used() - self._shm_before)
        used = {pid: procfs.anonymous_memory(pid) for pid in pids}
        if self._limit and sum(used.values()) + shm > self._limit:
            used = {pid: procfs.share_of_anonymous_memory(pid) for pid in used}
        total = sum(used.values()) + shm
        self.peak_host = max(self.peak_host, total)
        self.peak_shm = max(self.peak_shm, shm)
        self._remember(Sample(round(at, 1), total, shm, gpu))
        if used and self._limit and total > self._limit:
            return max(used, key=lambda pid: used[pid])
        return None

    def _remember(self, sample: Sample) -> None:
        """Keep samples from the whole trial, further apart the longer it lasts."""
        if not self.over_time or sample.at - self.over_time[-1].at >= self._interval:
            self.over_time.append(sample)
        if len(self.over_time) > _MAX_SAMPLES:
            self.over_time = self.over_time[::2]
            self._interval = 2 * sample.at / _MAX_SAMPLES

    def new_oom_kills(self) -> int:
        return oom_kills() - self._kills_before

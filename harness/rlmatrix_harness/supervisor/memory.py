"""Host memory, /dev/shm and the kernel's count of OOM kills."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from rlmatrix_harness import procfs

_MAX_SAMPLES = 200


def oom_kills(cgroups: Path = Path("/sys/fs/cgroup"), membership: str = "/proc/self/cgroup") -> int:
    for line in procfs.read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if "memory" in controllers.split(","):
            root, counters = cgroups / "memory", "memory.oom_control"
        elif not controllers:
            root, counters = cgroups, "memory.events"
        else:
            continue
        # A container has its own group mounted at the root, whatever name the host gives it.
        for folder in (root / group.lstrip("/"), root):
            if (count := procfs.number_after("oom_kill", str(folder / counters))) is not None:
                return count
    return 0


def _shm_used() -> int:
    try:
        return shutil.disk_usage("/dev/shm").used
    except OSError:
        return 0


class MemoryWatch:
    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._shm_before, self._kills_before = _shm_used(), oom_kills()
        self.peak_host = self.peak_shm = 0
        self.over_time: list[tuple[float, int, int, int | None]] = []
        self._interval = 0.0

    def sample(self, pids: Iterable[int], at: float, gpu: int | None) -> int | None:
        """Returns the process to kill, where no cgroup enforces the limit and it is passed."""
        shm = max(0, _shm_used() - self._shm_before)
        used = {pid: procfs.anonymous_memory(pid) for pid in pids}
        if self._limit and sum(used.values()) + shm > self._limit:
            used = {pid: procfs.share_of_anonymous_memory(pid) for pid in used}
        total = sum(used.values()) + shm
        self.peak_host, self.peak_shm = max(self.peak_host, total), max(self.peak_shm, shm)
        self._remember((round(at, 1), total, shm, gpu))
        if used and self._limit and total > self._limit:
            return max(used, key=used.__getitem__)
        return None

    def _remember(self, sample: tuple[float, int, int, int | None]) -> None:
        if not self.over_time or sample[0] - self.over_time[-1][0] >= self._interval:
            self.over_time.append(sample)
        if len(self.over_time) > _MAX_SAMPLES:
            self.over_time = self.over_time[::2]
            self._interval = 2 * sample[0] / _MAX_SAMPLES

    def new_oom_kills(self) -> int:
        return oom_kills() - self._kills_before

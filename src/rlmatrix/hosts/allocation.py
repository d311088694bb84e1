"""This process's share of the machine, which a container or a batch job can make a small one."""

import math
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/")


def cores(root: Path = _ROOT) -> int:
    """Return how many cores this process may use."""
    limits = [len(os.sched_getaffinity(0)), _from_slurm("CPUS_ON_NODE")]
    for group in _cgroups(root, "cpu"):
        cgroup_v1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        cgroup_v2 = _numbers(group / "cpu.max")
        match cgroup_v2 or cgroup_v1:
            case [quota, period] if quota > 0:
                limits.append(math.ceil(quota / period))
    return _tightest(limits)


def memory(root: Path = _ROOT) -> int:
    """Return how many bytes of memory this process may use."""
    by_core = _from_slurm("MEM_PER_CPU") * _from_slurm("CPUS_ON_NODE")
    slurm_mebibytes = _from_slurm("MEM_PER_NODE") or by_core
    limits = [meminfo("MemTotal"), slurm_mebibytes * 2**20]
    # A bare `srun` exports neither, and tells the job's memory only by this limit.
    limits.append(max(0, resource.getrlimit(resource.RLIMIT_RSS)[0]))
    for group in _cgroups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return _tightest(limits)


def _tightest(limits: list[int]) -> int:
    """Return the smallest limit, where 0 stands for none."""
    return min(limit for limit in limits if limit)


def meminfo(name: str) -> int:
    """Return a line of /proc/meminfo, in bytes."""
    return _numbers(Path("/proc/meminfo"), rf"{name}:\s+(\d+)")[0] * 1024


def _from_slurm(name: str) -> int:
    """Return what Slurm allots, or 0 for no limit. Not every cluster enforces it with cgroups."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of all above it.

    A job's limit is on a group that holds its steps.
    """
    for controllers, group in re.findall(r"(?m)^\d+:(.*?):/(.*)", _text(root / "proc/self/cgroup")):
        if not controllers:  # cgroup v2
            mount = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / controller
        else:
            continue
        yield mount / group
        for parent in Path(group).parents:
            yield mount / parent


def _numbers(path: Path, pattern: str = r"-?\d+") -> list[int]:
    return [int(number) for number in re.findall(pattern, _text(path))]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

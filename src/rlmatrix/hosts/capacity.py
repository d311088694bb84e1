"""Cores, memory and GPUs, lent to one job at a time."""

import contextlib
import fcntl
import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from rlmatrix.hosts import allocation
from rlmatrix.model.digest import digest

# Not in the cache: every user of the host must see the same locks.
_GPU_LOCKS = Path("/tmp")


@dataclass(frozen=True)
class Need:
    """What a job asks of a host's capacity."""

    cores: int = 1
    memory: int = 0
    gpus: int = 0
    among: tuple[str, ...] = ()  # the UUIDs of the cards that will do
    optional_gpus: int = 0  # how many of `gpus` it does without, where the cards cannot be had

    @property
    def fewest_gpus(self) -> int:
        return self.gpus - self.optional_gpus


@dataclass
class Lease:
    """What a job holds until it gives it back."""

    need: Need
    locks: dict[str, int] = field(default_factory=dict)  # each card's UUID and lock descriptor

    @property
    def gpus(self) -> list[str]:
        return list(self.locks)

    def unlock(self) -> None:
        """Let other jobs and other runs have the cards."""
        while self.locks:
            _, descriptor = self.locks.popitem()
            os.close(descriptor)


class Capacity:
    """What one host has, and the leases that are out on it."""

    places_trials = False  # whether the host chooses each trial's node and cards

    def __init__(self, cores: int, memory: int, *, is_here: bool = False) -> None:
        self.cores = cores
        self.memory = memory
        self._is_here = is_here
        self._leases: list[Lease] = []
        self._turn = 0
        self._left_alone_until: dict[str, float] = {}

    @classmethod
    def here(cls) -> "Capacity":
        """Return this process's share of this machine."""
        return cls(allocation.cores(), allocation.memory(), is_here=True)

    def try_take(self, need: Need) -> Lease | None:
        """Return a lease on what a job needs, or None if it must wait."""
        if not self._has_room_for(need):
            return None
        now = time.monotonic()
        cards = [uuid for uuid in need.among if self._left_alone_until.get(uuid, 0) <= now]
        wanted = max(need.fewest_gpus, min(need.gpus, len(cards)))
        lease = Lease(need)
        # In turn, so that a failure confined to one card can show.
        start = self._turn % max(len(cards), 1)
        for uuid in cards[start:] + cards[:start]:
            if len(lease.locks) >= wanted:
                break
            lock = _try_lock(uuid)
            if lock is not None:
                lease.locks[uuid] = lock
        if len(lease.locks) < wanted:
            lease.unlock()
            return None
        self._turn += wanted
        self._leases.append(lease)
        return lease

    def _has_room_for(self, need: Need) -> bool:
        """Return whether the need fits beside the leases that are out.

        A job that needs more than there is gets all of it, and so runs alone.
        """
        if not self._leases:
            return True
        needs = [need, *(lease.need for lease in self._leases)]
        has_cores = sum(other.cores for other in needs) <= self.cores
        has_memory = sum(other.memory for other in needs) <= self.memory
        is_free_now = not self._is_here or need.memory <= allocation.meminfo("MemAvailable")
        return has_cores and has_memory and is_free_now

    def leave_alone(self, uuid: str, seconds: float) -> None:
        """Lend this card to no job for a while."""
        self._left_alone_until[uuid] = time.monotonic() + seconds

    def give_back(self, lease: Lease) -> None:
        self._leases = [other for other in self._leases if other is not lease]
        lease.unlock()


class Slots(Capacity):
    """A cluster shares out its own cores, memory and GPUs, so only the jobs are counted."""

    places_trials = True

    def __init__(self, count: int) -> None:
        super().__init__(count, sys.maxsize)

    def try_take(self, need: Need) -> Lease | None:
        return super().try_take(Need())


def _try_lock(uuid: str) -> int | None:
    """Lock a card and return the lock's descriptor, or None if another job has the card."""
    path = _GPU_LOCKS / f"rlmatrix-gpu-{digest(uuid)}.lock"
    # Made apart from opening it: in /tmp, O_CREAT is refused on another user's file.
    with contextlib.suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o644)
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor

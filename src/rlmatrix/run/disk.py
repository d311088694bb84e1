"""Builds stacks within rlmatrix's share of the disk, giving up only what is its own."""

import contextlib
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from rlmatrix.hosts.host import Host, Stored
from rlmatrix.model.errors import EngineFailed, Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.model.text import gigabytes
from rlmatrix.system import files, logs, paths, progress, tools
from rlmatrix.system.session import Session, building

USUAL_BOUND = 60 * 10**9
_RESERVE = 10**9  # no build starts that would leave less free
_COMFORTABLE_RESERVE = 10 * 10**9  # finished stacks give way before less is left
_DOWNLOADS = ("uv", "layers")


class NoRoomYet(Unavailable):
    """A build can have its space only when other stacks are done with."""


class _Room(NamedTuple):
    """What a build needs of one disk or limit, and what that has left."""

    needed: int
    free: int
    limited_by: str
    remedy: str

    @property
    def lacking(self) -> int:
        return self.needed - self.free


class Disk:
    """One host's stacks, as far as their space goes.

    A build fails if it would pass `limit` or fill a disk. With `stays_small`, stacks that this run
    no longer needs also give way well before that; where there are none, the build goes ahead.
    """

    def __init__(
        self, host: Host, session: Session, limit: int | None, *, stays_small: bool = False
    ) -> None:
        self._url = host.url
        self._store = host.store
        self._session = session
        self._limit = limit
        self._stays_small = stays_small

    @property
    def bound(self) -> int:
        """The most that a run lets its stacks and the cache take."""
        return USUAL_BOUND if self._limit is None else self._limit

    def refuse_what_cannot_fit(self, locks: Sequence[Lock]) -> None:
        """Raise unless the largest stack fits. Others are evicted as the run goes."""
        unbuilt = [lock for lock in locks if not self._store.has(lock)]
        if not unbuilt:
            return
        room = self._tightest_room(max(unbuilt, key=self._store.space_to_build))
        if not room.needed or room.lacking <= 0:
            return
        evictable = self._used()
        if room.lacking > evictable:
            raise EngineFailed(
                f"building a stack needs about {gigabytes(room.needed)}, and {room.limited_by} "
                f"{gigabytes(max(room.free + evictable, 0))} for rlmatrix. {room.remedy}"
            )

    def describe(self) -> str:
        """Return the free space in words."""
        text = f"{gigabytes(_free_for_the_cache())} free for the cache ({paths.cache()})"
        _, free_for_images = self._store.space_outside_cache()
        if free_for_images is not None:
            text += f", and {gigabytes(free_for_images)} for images"
        return text

    def ensure(
        self, lock: Lock, busy: set[str], upcoming: Sequence[Lock], following: Lock | None = None
    ) -> str:
        """Build a stack unless it is there, and return its handle.

        `busy` has the handles that this run is using, and the `upcoming` are evicted last. If
        there is room, the `following` is downloaded while the engine takes this one in.
        """
        store = self._store
        handle = self._store.handle(lock)
        self._session.use(self._url, [handle, *busy])
        if store.has(lock):
            logs.note(f"{lock.stack} is built: {handle}")
            return handle
        with building():
            if store.has(lock):  # another run has built it meanwhile
                return handle
            self._make_room(lock, upcoming, is_using_others=bool(busy))
            where = f" for {self._url}" if self._url else ""
            with logs.step(f"building {lock.stack}{where}"), tools.background_thread() as other:
                if following and self._tightest_room(lock, following).lacking <= 0:
                    other.submit(store.prepare, following)  # its own build reports any error
                store.build(lock)
        return handle

    def _make_room(self, lock: Lock, upcoming: Sequence[Lock], *, is_using_others: bool) -> None:
        while self._stays_small and self._would_crowd_the_disk(lock):
            if not (_drop_downloads() or self._evict_one(lock, upcoming, may_be_upcoming=False)):
                if is_using_others:
                    raise NoRoomYet("the stacks in use must give way first")
                break
        while (room := self._tightest_room(lock)).lacking > 0:
            if not (_drop_downloads() or self._evict_one(lock, upcoming, may_be_upcoming=True)):
                cause = f"no room on the disk for the {gigabytes(room.needed)} that its build needs"
                raise NoRoomYet(cause) if is_using_others else Unavailable(cause)

    def _would_crowd_the_disk(self, lock: Lock) -> bool:
        needed = self._store.space_to_build(lock)
        # A small build must not cost the wheels and layers that keep it small.
        reserve = min(_COMFORTABLE_RESERVE, 2 * needed)
        if any(room.lacking > 0 for room in self._rooms_on_disks([lock], reserve)):
            return True
        return self._used() + needed > self.bound

    def _used(self) -> int:
        used_outside, _ = self._store.space_outside_cache()
        return files.size_on_disk(paths.cache()) + used_outside

    def _tightest_room(self, *locks: Lock) -> _Room:
        rooms = self._rooms_on_disks(locks, _RESERVE)
        if self._limit is not None:
            needed = sum(map(self._store.space_to_build, locks))
            rooms.append(_Room(needed, self._limit - self._used(), "--disk allows", "Raise that."))
        return max(rooms, key=lambda room: room.lacking)

    def _rooms_on_disks(self, locks: Sequence[Lock], reserve: int) -> list[_Room]:
        """Return the room on the cache's disk, and on the engine's if that may be another."""
        needed = sum(map(self._store.space_to_build, locks))
        needed_apart = sum(map(self._store.space_on_another_disk, locks))
        free = _free_for_the_cache()
        remedy = "Free some space, or set RLMATRIX_CACHE to a folder on a larger disk."
        rooms = [_Room(needed - needed_apart, free - reserve, "the cache's disk has", remedy)]
        _, free_for_images = self._store.space_outside_cache()
        if free_for_images is not None and (needed_apart or free_for_images < free - _RESERVE):
            remedy = "Free some space there, or use `--engine venv`."
            left = free_for_images - reserve
            rooms.append(_Room(needed_apart or needed, left, "Docker's disk has", remedy))
        return rooms

    def _evict_one(self, lock: Lock, upcoming: Sequence[Lock], *, may_be_upcoming: bool) -> bool:
        """Remove the stack that shares least with `lock`. Return False if none can go."""
        wanted = {self._store.handle(other) for other in (lock, *upcoming)}
        parts = self._store.parts(lock)

        def worth(stored: Stored) -> tuple[bool, int]:
            return stored.handle in wanted, sum(parts.get(key, 0) for key in stored.parts)

        with self._session.in_use() as in_use:
            spared = in_use if may_be_upcoming else in_use | wanted
            candidates = [stored for stored in self._store.stored() if stored.handle not in spared]
            for stored in sorted(candidates, key=worth):
                with contextlib.suppress(Unavailable):  # there is a container on it
                    self._store.remove(stored.handle)
                    progress.say(f"evicted {stored.handle} to make room")
                    return True
        return False


def _free_for_the_cache() -> int:
    return shutil.disk_usage(paths.cache()).free


def _drop_downloads() -> bool:
    """Delete the wheels, which built stacks do not need. Return whether that freed anything."""
    filled = [name for name in _DOWNLOADS if any(paths.cache(name).iterdir())]
    for name in filled:
        files.remove_tree(paths.cache(name))
    is_gone = not any(any(paths.cache(name).iterdir()) for name in filled)
    return bool(filled) and is_gone

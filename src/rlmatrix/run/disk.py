"""Keeps rlmatrix within its share of the disk, by giving up only what is its own."""

import contextlib
import shutil
from collections.abc import Sequence

from rlmatrix import files, paths, progress
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import EngineFailed, Unavailable
from rlmatrix.lock.lockfile import Lock
from rlmatrix.session import Session
from rlmatrix.text import gigabytes

_RESERVE = 1_000_000_000  # left free for everything else on the machine
_DOWNLOADS = ("uv", "layers")


class Disk:
    def __init__(self, engine: Engine, session: Session, limit: int | None) -> None:
        self._engine, self._session, self._limit = engine, session, limit

    def _used(self) -> int:
        return files.size_on_disk(paths.cache()) + self._engine.bytes_outside_cache()

    def _free(self) -> int:
        spaces = [shutil.disk_usage(paths.cache()).free, self._engine.free_bytes()]
        free = min(each for each in spaces if each is not None) - _RESERVE
        return free if self._limit is None else min(free, self._limit - self._used())

    def refuse_what_cannot_fit(self, to_build: Sequence[Lock]) -> None:
        """Before anything starts. Stacks are evicted as the run goes, so only one must fit."""
        if not to_build:
            return
        needed = max(map(self._engine.space_to_build, to_build))
        if needed > self._free() and needed > (most := self._free() + self._used()):
            where = "--disk allows" if self._limit and most >= self._limit else "the disk has"
            raise EngineFailed(
                f"building a stack needs about {gigabytes(needed)}, and {where} "
                f"{gigabytes(max(most, 0))} for rlmatrix. Free some space, or set RLMATRIX_CACHE "
                "to a folder on a larger disk."
            )

    def make_room(self, lock: Lock, upcoming: Sequence[Lock]) -> bool:
        """Evicts until this stack can be built. The caller holds the build lock."""
        while self._engine.space_to_build(lock) > self._free():
            if not (drop_wheels() or self._evict_stack([lock, *upcoming])):
                return False
        return True

    def _evict_stack(self, wanted: Sequence[Lock]) -> bool:
        handles = {self._engine.handle(lock) for lock in wanted}
        parts = self._engine.parts(wanted[0])
        with self._session.in_use() as in_use:
            for stored in sorted(
                (each for each in self._engine.stored() if each.handle not in in_use),
                key=lambda each: (
                    each.handle in handles,
                    sum(parts.get(key, 0) for key in each.parts),
                ),
            ):
                with contextlib.suppress(Unavailable):  # the user has a container on it
                    self._engine.remove(stored.handle)
                    progress.say(f"evicted {stored.handle} to make room")
                    return True
        return False


def drop_wheels() -> bool:
    """Built stacks do not need the downloads that they were made from."""

    def is_empty() -> bool:
        return not any(any(paths.cache(name).iterdir()) for name in _DOWNLOADS)

    if is_empty():
        return False
    for name in _DOWNLOADS:
        files.remove_tree(paths.cache(name))
    return is_empty()

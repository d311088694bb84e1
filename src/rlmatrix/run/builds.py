"""Makes a stack available, within the disk's limits."""

from collections.abc import Sequence

from rlmatrix import progress
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import Unavailable
from rlmatrix.lock.lockfile import Lock
from rlmatrix.run.disk import Disk
from rlmatrix.run.scheduler import Postponed
from rlmatrix.session import Session, building
from rlmatrix.text import gigabytes


class Builder:
    def __init__(self, engine: Engine, session: Session, disk_limit: int | None) -> None:
        self._engine, self._session = engine, session
        self._disk = Disk(engine, session, disk_limit)

    def check_disk(self, locks: Sequence[Lock]) -> None:
        self._disk.refuse_what_cannot_fit([lock for lock in locks if not self._engine.has(lock)])

    def ensure(self, lock: Lock, busy: set[str], upcoming: Sequence[Lock]) -> None:
        """`busy` are the stacks that this run still needs; `upcoming` are evicted last."""
        engine = self._engine
        self._session.use(engine.host, [engine.handle(lock), *busy])
        if engine.has(lock):
            return
        with building():
            if engine.has(lock):
                return
            if not self._disk.make_room(lock, upcoming):
                needed = gigabytes(engine.space_to_build(lock))
                kind = Postponed if busy else Unavailable
                raise kind(f"no room on the disk for the {needed} that its build needs")
            place = f" for {engine.host}" if engine.host else ""
            with progress.activity(f"building {lock.stack}{place}"):
                engine.build(lock)

"""A stack's lock: the stored one, or a new one that is then stored."""

from collections.abc import Sequence

from filelock import FileLock

from rlmatrix import files, paths, progress
from rlmatrix.lock import resolve
from rlmatrix.lock.lockfile import Lock
from rlmatrix.lock.store import LockStore, name_of
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.stacks import PlannedStack


def obtain(
    plan: Plan, stack: PlannedStack, requires: Sequence[str] = (), upgrade: bool = False
) -> Lock:
    wanted, mirror = stack.wanted, plan.source.mirrors.torch
    with FileLock(paths.cache("locking") / f"{name_of(wanted)}.lock"):
        store = LockStore(plan.locks.folder)  # anew, since another run may just have locked it
        lock = None if upgrade else store.find(wanted)
        if not lock:
            with progress.activity(f"locking {wanted}"):
                lock = resolve.lock_stack(wanted, mirror)
            store.save(wanted, lock)
        elif not store.is_own(wanted):
            store.save(wanted, lock)  # so that upgrading rlmatrix does not move it
        store.pin(stack.typed, wanted)
        if not requires:
            return lock
        suffix = f"-with-{files.digest(lock.digest, sorted(requires))}"
        if not (extended := store.find(wanted, suffix)):
            with progress.activity(f"locking {', '.join(requires)} on {wanted}"):
                extended = resolve.add_requirements(lock, requires, mirror)
            store.save(wanted, extended, suffix)
        return extended

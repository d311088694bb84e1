"""A stack's lock: the stored one, or a new one that is then stored."""

from collections.abc import Sequence

from filelock import FileLock

from rlmatrix import files, paths, progress
from rlmatrix.lock import resolve
from rlmatrix.lock.from_source import lock_from_source
from rlmatrix.lock.lockfile import Lock
from rlmatrix.lock.store import LockStore, name_of
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.stacks import PlannedStack


def obtain(
    plan: Plan, stack: PlannedStack, requires: Sequence[str] = (), upgrade: bool = False
) -> Lock:
    wanted, mirror = stack.wanted, plan.source.mirrors.torch
    with FileLock(paths.cache("locking") / f"{name_of(wanted)}.lock"):
        # Read anew, since another run may just have locked it.
        store = LockStore(paths.cache("sources") if wanted.sources else plan.locks.folder)
        if wanted.sources:
            lock = lock_from_source(wanted, plan.source.folder, plan.source.mirrors)
        else:
            lock = _released(store, stack, mirror, upgrade)
        if not requires:
            return lock
        suffix = f"-with-{files.digest(lock.digest, sorted(requires))}"
        if not (extended := store.find(wanted, suffix)):
            with progress.activity(f"locking {', '.join(requires)} on {wanted}"):
                extended = resolve.add_requirements(lock, requires, mirror)
            store.save(wanted, extended, suffix)
        return extended


def _released(store: LockStore, stack: PlannedStack, mirror: str, upgrade: bool) -> Lock:
    wanted = stack.wanted
    if upgrade or not (lock := store.find(wanted)):
        with progress.activity(f"locking {wanted}"):
            lock = resolve.lock_stack(wanted, mirror)
    # One that ships with rlmatrix is copied, so that upgrading rlmatrix does not move it.
    if upgrade or not store.is_own(wanted):
        store.save(wanted, lock)
    store.pin(stack.typed, wanted)
    return lock

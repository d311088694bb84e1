"""A stack's lock: the stored one, or a new one that is then stored."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from filelock import FileLock

from rlmatrix.lock import resolve
from rlmatrix.lock.extras import Extras
from rlmatrix.lock.from_source import lock_from_source
from rlmatrix.lock.solver import Preferences
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.model.stack import Stack
from rlmatrix.model.text import one_line
from rlmatrix.plan.locks import LockStore, name_of
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.selection import Selection
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.system import logs, paths


def settled_plan(source: MatrixFile, selection: Selection) -> Plan:
    """Return the plan, after locking each stack whose versions decide whether it is selected.

    Only a lock tells whether a row with numpy `<2` is one with numpy=1.26, for example.
    """
    whole = make_plan(source, replace(selection, shard=None))  # or runners would disagree
    in_doubt = whole.in_doubt()
    for stack in in_doubt:
        with contextlib.suppress(Unavailable):  # it stays in the plan, and its cells will say why
            whole.locks.just_settled[stack.wanted] = obtain(whole, stack).stack
    if in_doubt or selection.shard:
        return make_plan(source, selection, locks=whole.locks)
    return whole


def obtain(
    plan: Plan, stack: PlannedStack, requires: Sequence[str] = (), *, upgrade: bool = False
) -> Lock:
    """Return the stack's lock with `requires` on top, resolving and storing what is not stored.

    With `requires`, an upgrade is of those alone, on the stack as it is locked.
    """
    wanted = stack.wanted
    with FileLock(paths.cache("locking") / f"{name_of(wanted)}.lock"):
        # Read anew, since another run may just have locked it.
        store = LockStore(paths.cache("sources") if wanted.sources else plan.locks.folder)
        lock = _obtain_stack(store, stack, plan.source, upgrade=upgrade and not requires)
        if not requires:
            return lock
        extras = Extras(lock, requires, plan.source)
        stored = _find_or_make(
            store,
            wanted,
            lambda: extras.resolve(refresh=upgrade),
            title=f"{one_line(', '.join(requires), 100)} on {wanted}",
            suffix=f"-with-{extras.key}",
            anew=upgrade,
        )
        return extras.complete(stored)


def _obtain_stack(
    store: LockStore, stack: PlannedStack, source: MatrixFile, *, upgrade: bool
) -> Lock:
    wanted = stack.wanted
    if wanted.sources:
        return lock_from_source(wanted, source, anew=upgrade)

    def make() -> Lock:
        # With its neighbour's dependencies, it differs only by its axes, and shares the layers.
        preferences = (
            Preferences(refresh=True) if upgrade else Preferences(store.versions_beside(wanted))
        )
        return resolve.lock_stack(wanted, source.mirrors.torch, preferences, built={})

    lock = _find_or_make(store, wanted, make, title=str(wanted), suffix="", anew=upgrade)
    store.pin(stack.typed, wanted)
    return lock


def _find_or_make(
    store: LockStore,
    wanted: Stack,
    make: Callable[[], Lock],
    *,
    title: str,
    suffix: str,
    anew: bool,
) -> Lock:
    lock = None if anew else store.find(wanted, suffix)
    if lock is None:
        with logs.step(f"locking {title}"):
            lock = make()
    # One that ships with rlmatrix is copied, so that upgrading rlmatrix does not move it.
    if anew or not store.is_own(wanted, suffix):
        store.save(wanted, lock, suffix)
    return lock

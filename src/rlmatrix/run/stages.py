"""`lock` and `build`: the first stages of a run, each alone. Both yield a line for each stack."""

import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

from rlmatrix.hosts import opening
from rlmatrix.lock import foundation
from rlmatrix.lock.obtain import obtain, settled_plan
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.errors import CannotRun, Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.model.text import plural
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.selection import Selection
from rlmatrix.run.disk import Disk
from rlmatrix.run.options import Options
from rlmatrix.system import progress
from rlmatrix.system.session import Session


class _Locked(NamedTuple):
    locks: list[Lock]
    failed: int  # how many stacks could not have theirs


def lock(
    source: MatrixFile, selection: Selection, *, upgrade: bool, require_complete: bool
) -> Iterator[str]:
    """Lock each selected stack, and pin the Pythons that they stand on."""
    plan = settled_plan(source, selection)
    locks, failed = yield from _lock_stacks(
        plan, with_foundation=lambda lock: lock, upgrade=upgrade
    )
    # All stacks stand on the same base and Pythons, so those move only with all of them.
    moves_all = upgrade and bool(locks) and selection == Selection()
    if moves_all:
        foundation.unpin_base(source)
    for version in dict.fromkeys(lock.stack.python for lock in locks):
        try:
            foundation.python_build(source, version, anew=moves_all)
        except Unavailable as error:
            progress.say(f"Python {version} could not be pinned now: {error.with_log}")
    for lock in locks:
        yield f"{lock.stack}: {plural(len(lock.pins), 'package')} locked"
    _raise_if_too_few(len(locks), failed, "locked", require_complete=require_complete)


def build(
    source: MatrixFile, selection: Selection, options: Options, *, require_complete: bool
) -> Iterator[str]:
    """Lock and build each selected stack, and name its image or interpreter."""
    plan = settled_plan(source, selection)
    built: set[str] = set()
    with Session() as session, opening.open_host(options.engine, source, session) as host:
        locks, failed = yield from _lock_stacks(plan, with_foundation=host.store.with_foundation)
        locks.sort(key=lambda lock: list(host.store.parts(lock)))
        disk = Disk(host, session, options.disk)
        disk.refuse_what_cannot_fit(locks)
        for lock, following in itertools.zip_longest(locks, locks[1:]):
            try:
                handle = disk.ensure(lock, built, locks, following)
                built.add(handle)
                if lock.carried:  # what is printed must work without rlmatrix
                    whole = replace(lock, carries_sources=False)
                    handle = disk.ensure(whole, built, locks)
                    built.add(handle)
                yield f"{lock.stack}: {handle}"
            except Unavailable as error:
                failed += 1
                yield f"{lock.stack}: not built: {error.with_log}"
    _raise_if_too_few(len(built), failed, "built", require_complete=require_complete)


def _lock_stacks(
    plan: Plan, *, with_foundation: Callable[[Lock], Lock], upgrade: bool = False
) -> Generator[str, None, _Locked]:
    """Yield a line for each stack that cannot be locked, and return the locks of the others."""
    stacks = []
    for stack in plan.stacks:
        stacks.append(stack)
        if upgrade:  # twins share a lock only until an upgrade
            stacks += stack.twins
    # Each stack is locked alone, and with what each scenario requires.
    extras = sorted({()} | {scenario.requires for scenario in plan.scenarios})
    locks = []
    failed = 0
    for stack in stacks:
        try:
            for requires in extras:
                locks.append(with_foundation(obtain(plan, stack, requires, upgrade=upgrade)))
        except Unavailable as error:
            failed += 1
            yield f"{stack.shown}: not locked: {error.with_log}"
    return _Locked(locks, failed)


def _raise_if_too_few(done: int, failed: int, verb: str, *, require_complete: bool) -> None:
    if not done or (failed and require_complete):
        raise CannotRun(f"{plural(failed, 'stack')} could not be {verb}")

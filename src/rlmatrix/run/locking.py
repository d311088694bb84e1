"""From a plan to cells with their locks."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlmatrix.hosts.host import Host
from rlmatrix.lock import checkout
from rlmatrix.lock.obtain import obtain
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.model.setup import Mode
from rlmatrix.plan import work_files
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.run.cell import Cell, outline
from rlmatrix.run.context import Run
from rlmatrix.run.drivers import Driver
from rlmatrix.system import progress


def lock_cell(run: Run, stack: PlannedStack, host: Host, driver: Driver, mode: Mode) -> Cell:
    """Lock a stack, and return its cell for the plan's one scenario.

    Raises Unavailable if the stack cannot be locked.
    """
    scenario = run.plan.scenarios[0]
    lock = host.store.installed() or _lock(run, stack, host, scenario.requires)
    return _cell(run, stack, lock, host, driver, scenario, mode)


def lock_cells(run: Run, host: Host | None, drivers: Sequence[Driver], mode: Mode) -> list[Cell]:
    """Lock the plan's stacks, and return its cells on these drivers.

    A cell that cannot be had gets a skip record instead.
    """
    installed = host.store.installed() if host else None
    stacks = [PlannedStack(installed.stack, installed.stack)] if installed else run.plan.stacks
    by_pool = {}  # since two rows may get the same lock
    for stack in stacks:
        for cell in _cells_of_stack(run, stack, installed, host, drivers, mode):
            by_pool[cell.setup.pool] = cell
    return list(by_pool.values())


def _cells_of_stack(
    run: Run,
    stack: PlannedStack,
    installed: Lock | None,
    host: Host | None,
    drivers: Sequence[Driver],
    mode: Mode,
) -> Iterator[Cell]:
    """Yield one stack's selected cells, and file a skip record for each that cannot be had."""

    # It returns the error, so that a lock that fails is tried and reported only once.
    @functools.cache
    def lock_or_error(requires: tuple[str, ...]) -> Lock | Unavailable:
        assert host
        try:
            return installed or _lock(run, stack, host, requires)
        except Unavailable as error:
            progress.say(f"{stack.shown}: {error.with_log}")
            return error

    best_known = stack.shown
    # The skipped come last, so that their records name the stack as the others have locked it.
    for driver in sorted(drivers, key=lambda driver: bool(driver.skip_reason)):
        for scenario in run.plan.scenarios:
            if not run.plan.selects(None if installed else stack, driver.row, scenario):
                continue
            try:
                if driver.skip_reason:
                    raise Unavailable(driver.skip_reason, driver.obstacle)
                lock = lock_or_error(scenario.requires)
                if isinstance(lock, Unavailable):
                    raise lock
                best_known = lock.stack
                yield _cell(run, stack, lock, host, driver, scenario, mode)
            except Unavailable as error:
                setup = outline(best_known, driver, scenario, mode, host)
                setup = replace(setup, asked_as=stack.looser_than(best_known))
                run.recorder.skip([setup], error)


def _lock(run: Run, stack: PlannedStack, host: Host, requires: Sequence[str]) -> Lock:
    with run.on(host):
        return host.store.with_foundation(obtain(run.plan, stack, requires))


def with_source_files(
    source: MatrixFile, stack: PlannedStack, lock: Lock, scenario: Scenario
) -> Scenario:
    """Return the scenario with its files, if they lie in the source of this stack's torchrl.

    That source is the stack's checkout, or else its release's tag.
    """
    entry = scenario.in_repo
    if not entry or not entry.repo:
        return scenario
    version = lock.stack.torchrl
    patch = stack.wanted.sources.get("torchrl")
    if patch:
        folder = checkout.check_out(patch, source.folder).folder
    else:
        folder = checkout.of_release(entry.repo, source.folder, version.partition("+")[0])
    try:
        workload = scenario.workload.with_files(work_files.of_entry(entry, folder, source))
    except work_files.Problem as error:
        # A release is as it is, and a patch may have removed the path.
        cause = f"in the source of torchrl {version}, {error}"
        raise Unavailable(cause, "broken" if patch else "unsupported") from None
    return replace(scenario, workload=workload)


def _cell(
    run: Run,
    stack: PlannedStack,
    lock: Lock,
    host: Host | None,
    driver: Driver,
    scenario: Scenario,
    mode: Mode,
) -> Cell:
    asked_as = None if lock.installed else stack.looser_than(lock.stack)
    scenario = with_source_files(run.plan.source, stack, lock, scenario)
    if scenario.in_repo:
        copies = run.session.folder / f"source-{digest(lock.stack.torchrl)}"
        scenario = replace(scenario, workload=scenario.workload.copied_to(copies))
    return Cell(lock, driver, scenario, mode, host, asked_as, run.plan.source.matrix.base_image)

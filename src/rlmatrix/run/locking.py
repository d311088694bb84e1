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
    """Of a plan's one scenario. Raises Unavailable if the stack cannot be locked."""
    scenario = run.plan.scenarios[0]
    lock = host.store.installed() or _lock(run, stack, host, scenario.requires)
    return _cell(run, stack, lock, host, driver, scenario, mode)


def lock_cells(run: Run, host: Host | None, drivers: Sequence[Driver], mode: Mode) -> list[Cell]:
    """All that the plan has on these drivers. Whatever cannot be one gets a skip record."""
    plan, installed = run.plan, host.store.installed() if host else None

    @functools.cache
    def lock_or_error(number: int, requires: tuple[str, ...]) -> Lock | Unavailable:
        assert host
        try:
            return installed or _lock(run, stacks[number], host, requires)
        except Unavailable as error:
            progress.say(f"{stacks[number].shown}: {error.with_log}")
            return error

    def cells_of(number: int) -> Iterator[Cell]:
        stack, best_known = stacks[number], stacks[number].shown
        for driver in sorted(drivers, key=lambda each: bool(each.skip_reason)):
            for scenario in plan.scenarios:
                if not plan.selects(None if installed else stack, driver.row, scenario):
                    continue
                skipped = driver.skip_reason and Unavailable(driver.skip_reason, driver.obstacle)
                try:
                    lock = skipped or lock_or_error(number, scenario.requires)
                    if isinstance(lock, Unavailable):
                        raise lock
                    best_known = lock.stack
                    yield _cell(run, stack, lock, host, driver, scenario, mode)
                except Unavailable as error:
                    setup = outline(best_known, driver, scenario, mode, host)
                    setup = replace(setup, asked_as=stack.looser_than(best_known))
                    run.recorder.skip([setup], error)

    stacks = [PlannedStack(installed.stack, installed.stack)] if installed else plan.stacks
    cells = (cell for number in range(len(stacks)) for cell in cells_of(number))
    return list({cell.setup.pool: cell for cell in cells}.values())  # two rows may lock alike


def _lock(run: Run, stack: PlannedStack, host: Host, requires: Sequence[str]) -> Lock:
    with run.on(host):
        return host.store.ground(obtain(run.plan, stack, requires))


def in_its_source(
    source: MatrixFile, stack: PlannedStack, lock: Lock, scenario: Scenario
) -> Scenario:
    """With its files, if they lie in this stack's torchrl: its checkout, or its release's tag."""
    if not (entry := scenario.in_repo) or not entry.repo:
        return scenario
    version = lock.stack.torchrl
    if given := stack.wanted.sources.get("torchrl"):
        folder = checkout.check_out(given, source.folder).folder
    else:
        folder = checkout.of_release(entry.repo, source.folder, version.partition("+")[0])
    try:
        workload = scenario.workload.with_files(work_files.of_entry(entry, folder, source))
    except work_files.Problem as error:
        # A release is as it is, and a patch may have removed the path.
        cause = f"in the source of torchrl {version}, {error}"
        raise Unavailable(cause, "broken" if given else "unsupported") from None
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
    scenario = in_its_source(run.plan.source, stack, lock, scenario)
    if scenario.in_repo:
        copies = run.session.folder / f"source-{digest(lock.stack.torchrl)}"
        scenario = replace(scenario, workload=scenario.workload.copied_to(copies))
    return Cell(lock, driver, scenario, mode, host, asked_as, run.plan.source.matrix.base_image)

"""`run_trials`: all that any command needs to get verdicts."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence

from rlmatrix.hosts import checks
from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.host import Host
from rlmatrix.model.errors import Unavailable, Unusable
from rlmatrix.model.lock import Lock
from rlmatrix.model.request import Placement
from rlmatrix.model.trial import Trial
from rlmatrix.results import unmasked
from rlmatrix.run.cases import Cases
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run, side_by_side
from rlmatrix.run.disk import Disk, NoRoomYet
from rlmatrix.run.repeats import Repeats
from rlmatrix.run.scheduler import Job, Postponed, Scheduler
from rlmatrix.run.series import Built, Series, Work
from rlmatrix.system import progress, tools

BUDGET_SPENT = "the budget was spent"


def run_trials(
    run: Run, goals: Mapping[Cell, int], top_up: bool = False
) -> dict[Cell, list[Trial]]:
    """Builds each cell's stack, and runs and files that many trials of it; with `top_up`, less
    the verdicts that it has. Returns the new ones. A cell that gets none has its reason filed."""
    new: dict[Cell, list[Trial]] = {cell: [] for cell in goals}

    def on(host: Host) -> None:
        own = {cell: goal for cell, goal in goals.items() if cell.host is host}
        _HostsTrials(run, host, own, top_up, new).run_all()

    side_by_side(on, [host for host in dict.fromkeys(cell.host for cell in goals) if host])
    return new


class _HostsTrials:
    def __init__(
        self,
        run: Run,
        host: Host,
        goals: dict[Cell, int],
        top_up: bool,
        new: dict[Cell, list[Trial]],
    ) -> None:
        self._run, self._host, self._goals, self._new = run, host, goals, new
        self._top_up = top_up
        self._extension_errors: dict[Lock, str | None] = {}
        self._disk = Disk(host, run.session, run.options.disk)
        self._series: dict[Cell, Series] = {}
        for cell, goal in goals.items():
            kind = Cases if cell.workload.runs_cases else Repeats
            self._series[cell] = kind(run, host, cell, goal, top_up=top_up)
        progress.plan(sum(series.missing() for series in self._series.values()))

    def run_all(self) -> None:
        run, most = self._run, max(self._goals.values())
        stacks: dict[Lock, list[Cell]] = {}
        # Those that share the most are next to each other.
        for cell in sorted(self._goals, key=lambda each: [*self._host.store.parts(each.lock)]):
            stacks.setdefault(cell.lock, []).append(cell)
            run.recorder.ask(cell.setup, reuses_trials=self._top_up)
            unmasked.keep(cell.setup, cell.settings)
            if reason := cell.driver.why_it_cannot_run(cell.lock):
                self._give_up([cell], Unusable(reason, "elsewhere"))
            elif reason := cell.obstacle(self._host):
                self._give_up([cell], Unavailable(reason, "elsewhere"))
        with contextlib.suppress(Unavailable), run.on(self._host):
            self._disk.refuse_what_cannot_fit([*self._unfinished(stacks, most)])

        # On a budget, every cell gets a trial before any gets another. Then the rounds double,
        # so that a few cells still keep many GPUs busy.
        rounds = [2**power for power in range(most.bit_length())]
        for level in [most] if run.options.budget is None else [*rounds, most]:
            queue = self._unfinished(stacks, level)
            builds = [functools.partial(self._build, queue, lock, level) for lock in queue]
            if not Scheduler(self._host.capacity, builds, run.is_late).run():
                progress.say("the budget is spent")
                here = {cell.setup.pool for cell in self._goals}
                late = [setup for setup in run.recorder.unanswered() if setup.pool in here]
                run.recorder.excuse(late, Unavailable(BUDGET_SPENT))
                return
            stacks = dict(reversed(stacks.items()))  # those built last are still on the disk

    def _unfinished(self, stacks: dict[Lock, list[Cell]], level: int) -> dict[Lock, list[Cell]]:
        short = {
            k: [c for c in cells if self._series[c].missing(level)] for k, cells in stacks.items()
        }
        return {lock: cells for lock, cells in short.items() if cells}

    def _give_up(self, cells: Sequence[Cell], error: Unavailable) -> list[Job]:
        tools.raise_if_stopping()
        if self._host not in self._run.lost:
            progress.say(f"{cells[0].lock.stack}: {error.with_log}")
        for cell in cells:
            self._run.recorder.excuse([cell.setup], error, cell.mask)
            progress.plan(-self._series[cell].missing())
            self._series[cell].give_up()
        return []

    def _build(
        self, queue: dict[Lock, list[Cell]], lock: Lock, level: int, busy: set[str]
    ) -> list[Job]:
        try:
            with self._run.on(self._host):
                handle = self._disk.ensure(lock, busy, upcoming=[*queue])
                self._extension_errors[lock] = self._host.store.extension_error(lock)
        except NoRoomYet:
            raise Postponed from None
        except Unavailable as error:
            return self._give_up(queue.pop(lock), error)
        cells, jobs = queue.pop(lock), list[Job]()
        for driver in dict.fromkeys(cell.driver for cell in cells):
            here = [cell for cell in cells if cell.driver == driver]
            needs_none = driver.row.simulated or not lock.stack.has_cuda
            if needs_none or (handle, driver) in self._run.passed_preflight:
                jobs += self._trials(handle, here, level)
            else:
                preflight = functools.partial(self._preflight, handle, here, level)
                jobs.append(Job(Need(2, 2**31, 1, driver.uuids), handle, preflight))
        return jobs

    def _preflight(
        self, handle: str, cells: list[Cell], level: int, gpus: Sequence[str]
    ) -> list[Job]:
        driver, label = cells[0].driver, f"preflight of {cells[0].lock.stack}"
        placement = Placement(driver.version, driver.gpu, 1, 3, 2**31)
        try:
            with self._run.on(self._host), progress.activity(label):
                checks.preflight(self._host.launcher, handle, gpus, placement)
        except Unavailable as error:
            return self._give_up(cells, error)
        self._run.passed_preflight.add((handle, driver))
        return list(self._trials(handle, cells, level))

    def _trials(self, handle: str, cells: list[Cell], level: int) -> Iterator[Job]:
        for series in map(self._series.__getitem__, cells):
            built = Built(handle, self._extension_errors[series.cell.lock])
            for work in series.take_work(level):
                yield Job(
                    series.need, handle, functools.partial(self._do, series.cell, work, built)
                )

    def _do(self, cell: Cell, work: Work, built: Built, gpus: Sequence[str]) -> list[Job]:
        filed = work(built, gpus)
        self._new[cell] += filed.trials
        return self._give_up([cell], filed.error) if filed.error else []

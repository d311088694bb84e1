"""`run_trials`: all that any command needs to get verdicts."""

import contextlib
import functools
from collections.abc import Collection, Mapping, Sequence

from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.host import Host
from rlmatrix.model.errors import Unavailable, Unusable
from rlmatrix.model.estimate import Estimate
from rlmatrix.model.lock import Lock
from rlmatrix.model.trial import Trial
from rlmatrix.results import durations, unmasked
from rlmatrix.run import estimate
from rlmatrix.run.cards import Cards
from rlmatrix.run.cases import Cases
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run, side_by_side
from rlmatrix.run.disk import Disk, NoRoomYet
from rlmatrix.run.repeats import Repeats
from rlmatrix.run.scheduler import Job, Postponed, Scheduler
from rlmatrix.run.series import Built, Series, Work
from rlmatrix.system import progress, tools

BUDGET_SPENT = "the budget was spent"
_ByStack = dict[Lock, list[Series]]


def run_trials(
    run: Run, goals: Mapping[Cell, int], *, top_up: bool = False, says_the_cost: bool = False
) -> dict[Cell, list[Trial]]:
    """Build each cell's stack, run and file that many trials of it, and return them.

    With `top_up`, the verdicts that a cell has already count towards its goal. A cell that cannot
    get its trials has a skip record filed.
    """
    new: dict[Cell, list[Trial]] = {cell: [] for cell in goals}

    def run_on(host: Host) -> None:
        all_series: list[Series] = []
        for cell, goal in goals.items():
            if cell.host is host:
                kind = Cases if cell.scenario.runs_cases else Repeats
                all_series.append(kind(run, host, cell, goal, top_up=top_up))
                run.recorder.ask(cell.setup, reuses_trials=top_up)
                unmasked.keep(cell.setup, cell.settings)
        _TrialsOnHost(run, host, all_series, new).run_all(says_the_cost=says_the_cost)

    hosts = dict.fromkeys(cell.host for cell in goals)
    side_by_side(run_on, [host for host in hosts if host])
    return new


class _TrialsOnHost:
    """Turns one host's cells into builds and jobs for the scheduler, a stack at a time."""

    def __init__(
        self, run: Run, host: Host, all_series: list[Series], new: dict[Cell, list[Trial]]
    ) -> None:
        self._run = run
        self._host = host
        self._all_series = all_series
        self._new = new
        self._disk = Disk(host, run.session, run.options.disk, stays_small=True)
        self._cards = run.cards.setdefault(host, Cards(host, run.options))
        self._given_up: set[Series] = set()
        self._said: set[str] = set()

    def run_all(self, *, says_the_cost: bool) -> None:
        progress.add_planned(sum(series.missing() for series in self._all_series))
        self._give_up_the_impossible()
        stacks = self._by_stack()
        with contextlib.suppress(Unavailable), self._run.on(self._host):
            self._disk.refuse_what_cannot_fit(list(_unfinished(stacks, level=None)))
        cost = self._cost(stacks) if says_the_cost else None
        if cost:
            where = f" on {self._host.url}" if self._host.url else ""
            progress.say(f"this run{where} takes {cost}. `rlmatrix report` shows what is done")

        for level in self._levels(cost):
            queue = _unfinished(stacks, level)
            builds = [functools.partial(self._build, queue, lock, level) for lock in queue]
            if not Scheduler(self._host.capacity, builds, self._run.is_late).run():
                self._skip_what_is_left()
                return
            stacks = dict(reversed(stacks.items()))  # those built last are still on the disk

    def _give_up_the_impossible(self) -> None:
        for series in self._all_series:
            cell = series.cell
            if reason := cell.driver.why_it_cannot_run(cell.lock):
                self._give_up(series, Unusable(reason, "elsewhere"))
            elif reason := cell.obstacle(self._host):
                self._give_up(series, Unavailable(reason, "elsewhere"))

    def _by_stack(self) -> _ByStack:
        """Group the cells, with the stacks that share the most next to each other."""
        parts = self._host.store.parts
        stacks: _ByStack = {}
        for series in self._all_series:
            stacks.setdefault(series.cell.lock, []).append(series)
        return {lock: stacks[lock] for lock in sorted(stacks, key=lambda lock: list(parts(lock)))}

    def _cost(self, stacks: _ByStack) -> Estimate | None:
        """Return the cost of what is missing, or None if nothing is, or the host is lost."""
        store = self._host.store
        capacity = self._host.capacity
        unfinished = _unfinished(stacks, level=None)
        if not unfinished:
            return None
        try:
            with self._run.on(self._host):
                built = [lock for lock in stacks if store.has(lock)]
        except Unavailable:
            return None
        missing = [series for of_a_stack in unfinished.values() for series in of_a_stack]
        cells = [series.cell for series in missing]
        loads = [
            estimate.Load(series.cell.lock.stack, series.cell.scenario, series.missing())
            for series in missing
        ]
        cards = len({uuid for cell in cells for uuid in cell.driver.uuids})
        machine = estimate.Machine(
            capacity.cores, capacity.memory, cards, store.copies_of_a_layer, self._disk.bound
        )
        to_build = [lock for lock in unfinished if lock not in built]
        own_seconds = durations.mean_seconds(self._run.recorder.everything())
        return estimate.estimate_loads(loads, to_build, built, machine, own_seconds)

    def _levels(self, cost: Estimate | None) -> list[int]:
        """Return how many trials each cell should have after each pass over the stacks.

        On a budget, every cell gets a trial before any gets another. Then the passes double, so
        that a few cells still keep many GPUs busy. Stacks that do not fit the disk together are
        built again for each pass, so a budget that is ample for them has only one.
        """
        most = max(series.goal for series in self._all_series)
        budget = self._run.options.budget
        if budget is None:
            return [most]
        if cost and cost.disk_bytes >= self._disk.bound and 2 * cost.seconds <= budget:
            return [most]
        return [*(2**power for power in range(most.bit_length())), most]

    def _skip_what_is_left(self) -> None:
        progress.say("the budget is spent")
        here = {series.cell.setup.pool for series in self._all_series}
        late = [setup for setup in self._run.recorder.without_records() if setup.pool in here]
        self._run.recorder.skip(late, Unavailable(BUDGET_SPENT))

    def _give_up(self, series: Series, error: Unavailable) -> None:
        """File why a cell gets no more trials."""
        tools.raise_if_stopping()
        cell = series.cell
        message = f"{cell.lock.stack}: {error.with_log}"
        if self._host not in self._run.lost and message not in self._said:
            self._said.add(message)
            progress.say(message)
        self._run.recorder.skip([cell.setup], error, cell.mask)
        progress.add_planned(-series.missing())
        series.give_up()
        self._given_up.add(series)

    def _build(self, queue: _ByStack, lock: Lock, level: int, busy: set[str]) -> list[Job]:
        """Build one stack of the queue, and return the jobs of its cells."""
        store = self._host.store
        try:
            with self._run.on(self._host):
                self._require_a_card(queue[lock], store.handle(lock))
                handle = self._disk.ensure(lock, busy, upcoming=list(queue))
                built = Built(handle, store.extension_error(lock))
        except NoRoomYet:
            raise Postponed from None
        except Unavailable as error:
            for series in queue.pop(lock):
                self._give_up(series, error)
            return []
        jobs = []
        for series in queue.pop(lock):
            jobs += self._jobs(series, series.take_work(level), built)
        return jobs

    def _require_a_card(self, of_a_stack: Sequence[Series], handle: str) -> None:
        """Raise if the run has waited in vain for the cards of all these cells."""
        smallest = min((series.cell.need for series in of_a_stack), key=lambda n: n.fewest_gpus)
        if len({series.cell.driver for series in of_a_stack}) == 1:
            self._cards.narrow(smallest, handle)

    def _jobs(
        self, series: Series, works: Sequence[Work], built: Built, avoided: Collection[str] = ()
    ) -> list[Job]:
        """Return a job for each piece of work, on the cards that may still suit it."""
        jobs = []
        for work in works:
            try:
                need = self._cards.narrow(work.need, built.handle, avoided)
            except Unavailable as error:
                self._drop(series, work, error)
            else:
                carry_out = functools.partial(self._carry_out, series, work, built, need)
                jobs.append(Job(need, built.handle, carry_out))
        return jobs

    def _carry_out(
        self, series: Series, work: Work, built: Built, need: Need, gpus: Sequence[str]
    ) -> list[Job]:
        """Do a piece of work on the cards lent for it, and return the jobs that follow."""
        cell = series.cell
        try:
            with self._run.on(self._host):
                unready = self._cards.unready(gpus, built.handle, cell.lock.stack, cell.driver)
        except Unavailable as error:
            self._drop(series, work, error)
            return []
        if unready:
            # Each try has fewer cards to choose from, so it ends at the idle ones.
            avoided = (set(work.need.among) - set(need.among)) | set(unready)
            return self._jobs(series, [work], built, avoided)
        filed = work.carry_out(built, gpus)
        self._new[cell] += filed.trials
        if filed.error:
            self._drop(series, work, filed.error)
            return []
        return self._jobs(series, work.followers, built)

    def _drop(self, series: Series, work: Work, error: Unavailable) -> None:
        """Give a cell up, with a piece of its work that was planned."""
        progress.add_planned(-sum(dropped.trials for dropped in (work, *work.followers)))
        if series not in self._given_up:
            self._give_up(series, error)


def _unfinished(stacks: _ByStack, level: int | None) -> _ByStack:
    """Return the cells that lack trials, in all or for this pass."""
    unfinished = {}
    for lock, of_a_stack in stacks.items():
        if short := [series for series in of_a_stack if series.missing(level)]:
            unfinished[lock] = short
    return unfinished

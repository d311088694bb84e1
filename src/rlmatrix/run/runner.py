"""Builds each target and runs its trials."""

import functools
import itertools
import math
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rlmatrix import progress, tools
from rlmatrix.engines import checks
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import Unavailable
from rlmatrix.results import store
from rlmatrix.results.records import Trial, now
from rlmatrix.run.builds import Builder
from rlmatrix.run.cell import CellRun
from rlmatrix.run.recorder import Recorder, new_trial_id
from rlmatrix.run.resources import Need, Resources
from rlmatrix.run.scheduler import Job, Scheduler
from rlmatrix.run.settle import Goals
from rlmatrix.run.sites import Site
from rlmatrix.run.targets import Target


@dataclass(frozen=True)
class Pace:
    resume: bool = False
    deadline: float = math.inf
    seed: int | None = None


class Runner:
    def __init__(self, engine: Engine, builder: Builder, recorder: Recorder, pace: Pace) -> None:
        self._engine, self._builder, self._recorder, self._pace = engine, builder, recorder, pace
        self._resources = Resources.of_this_machine()
        self._passed_preflight: set[tuple[str, Site]] = set()
        self._done, self._planned = itertools.count(1), 0

    def run(self, targets: list[Target]) -> None:
        cells = [cell for target in targets for cell in target.cells]
        for cell in cells:
            have = self._recorder.ask(cell.setup)
            cell.have = have if self._pace.resume else 0
            self._planned += _missing(cell, cell.goal)
            if reason := cell.obstacle(self._resources.memory):
                self._give_up([cell], Unavailable(reason))
        most = max((cell.goal for cell in cells), default=0)
        self._builder.check_disk([target.lock for target in _unfinished(targets, most)])

        # On a budget, every cell gets a trial before any gets another. Then the rounds double,
        # so that a few cells still keep many GPUs busy.
        rounds = [2**power for power in range(most.bit_length())]
        for level in [*rounds, most] if self._pace.deadline < math.inf else [most]:
            wanted = _unfinished(targets, level)
            builds = (functools.partial(self._build, wanted[i:], level) for i in range(len(wanted)))
            if not Scheduler(self._resources, builds, self._pace.deadline).run():
                progress.say("the budget is spent")
                self._recorder.excuse(
                    self._recorder.unanswered(), "not-run", "the budget was spent"
                )
                return
            targets = targets[::-1]  # the stacks built last are the ones still on the disk

    def top_up(self, targets: list[Target], goals: Goals) -> None:
        for cell in (cell for target in targets for cell in target.cells):
            cell.goal = goals.get(cell.setup.pool, 0)
        if time.monotonic() < self._pace.deadline:
            self.run(targets)

    def _give_up(self, cells: Sequence[CellRun], error: Unavailable) -> list[Job]:
        tools.raise_if_stopping()
        progress.say(f"{cells[0].setup.stack}: {error}")
        self._recorder.excuse((cell.setup for cell in cells), error.outcome, str(error))
        for cell in cells:
            self._planned -= _missing(cell, cell.goal)
            cell.have = cell.goal
        return []

    def _build(self, queue: list[Target], level: int, busy: set[str]) -> list[Job]:
        lock, cells = queue[0].lock, [cell for cell in queue[0].cells if _missing(cell, level)]
        try:
            self._builder.ensure(lock, busy, [target.lock for target in queue[1:]])
        except Unavailable as error:
            return self._give_up(cells, error)
        handle, jobs = self._engine.handle(lock), list[Job]()
        for site in dict.fromkeys(cell.site for cell in cells):
            here = [cell for cell in cells if cell.site == site]
            if site.row.simulated or (handle, site) in self._passed_preflight:
                jobs += self._trials(handle, here, level)
            else:
                preflight = functools.partial(self._preflight, handle, here, level)
                jobs.append(Job(Need(2, 2**31, 1, site.uuids), handle, preflight))
        return jobs

    def _preflight(
        self, handle: str, cells: list[CellRun], level: int, gpus: Sequence[str]
    ) -> list[Job]:
        try:
            with progress.activity(f"preflight of {cells[0].setup.stack}"):
                checks.preflight(self._engine, handle, gpus)
        except Unavailable as error:
            return self._give_up(cells, error)
        self._passed_preflight.add((handle, cells[0].site))
        return list(self._trials(handle, cells, level))

    def _trials(self, handle: str, cells: list[CellRun], level: int) -> Iterator[Job]:
        for cell in cells:
            job = Job(cell.need(), handle, functools.partial(self._trial, handle, cell))
            missing = _missing(cell, level)
            cell.have += missing
            yield from [job] * missing

    def _trial(self, handle: str, cell: CellRun, gpus: Sequence[str]) -> list[Job]:
        setup, trial_id = cell.setup, new_trial_id()
        seed = random.randrange(2**31) if self._pace.seed is None else self._pace.seed
        cores = store.evidence_path(self._recorder.folder, trial_id, ".cores")
        label = f"{setup.scenario} on {setup.stack}, {setup.driver}"
        started, evidence = time.monotonic(), None
        try:
            with progress.activity(f"running {label}"):
                evidence = self._engine.run(handle, cell.request(seed, gpus, cores))
            trial = cell.trial(trial_id, seed, evidence)
        except Unavailable as error:
            tools.raise_if_stopping()
            trial = Trial(trial_id, now(), error.outcome, seed, reason=str(error))
        self._recorder.add(setup, trial, evidence)
        count = f"{next(self._done)}/{self._planned}"
        progress.say(f"{count} {label}: {trial.outcome} ({time.monotonic() - started:.0f} s)")
        return []


def _missing(cell: CellRun, level: int) -> int:
    return max(0, min(level, cell.goal) - cell.have)


def _unfinished(targets: list[Target], level: int) -> list[Target]:
    return [target for target in targets if any(_missing(cell, level) for cell in target.cells)]

"""Builds each target and runs its trials."""

import contextlib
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
from rlmatrix.errors import CannotRun, EngineFailed, Unavailable
from rlmatrix.lock.lockfile import Lock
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
    counted: bool = True  # whether the number of trials is known beforehand


class _HostLost(Unavailable):
    """It costs that host's cells, and no others."""


class Runner:
    def __init__(self, engine: Engine, builder: Builder, recorder: Recorder, pace: Pace) -> None:
        self._engine, self._builder, self._recorder, self._pace = engine, builder, recorder, pace
        self._resources = Resources.of(engine)
        self.lost: _HostLost | None = None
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
        with contextlib.suppress(_HostLost), self._on_host():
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

    def open_shell(self, lock: Lock, cell: CellRun) -> None:
        self._builder.ensure(lock, set(), [])
        if not (lease := self._resources.try_take(cell.need())):
            raise CannotRun("another run holds the GPUs")
        try:
            progress.hide()
            request = cell.request(self._pace.seed or 0, lease.gpus)
            self._engine.open_shell(self._engine.handle(lock), request)
        finally:
            self._resources.give_back(lease)

    @contextlib.contextmanager
    def _on_host(self) -> Iterator[None]:
        if self.lost:
            raise self.lost
        try:
            yield
        except EngineFailed as error:
            if not self._engine.host:
                raise
            self.lost = _HostLost(f"{self._engine.host}: {error}")
            progress.say(str(self.lost))
            raise self.lost from None

    def _give_up(self, cells: Sequence[CellRun], error: Unavailable) -> list[Job]:
        tools.raise_if_stopping()
        if not isinstance(error, _HostLost):
            progress.say(f"{cells[0].setup.stack}: {error}")
        self._recorder.excuse((cell.setup for cell in cells), error.outcome, str(error))
        for cell in cells:
            self._planned -= _missing(cell, cell.goal)
            cell.have = cell.goal
        return []

    def _build(self, queue: list[Target], level: int, busy: set[str]) -> list[Job]:
        lock, cells = queue[0].lock, [cell for cell in queue[0].cells if _missing(cell, level)]
        try:
            with self._on_host():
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
            with self._on_host(), progress.activity(f"preflight of {cells[0].setup.stack}"):
                checks.preflight(self._engine, handle, gpus, cells[0].site.placement(1, 3, 2**31))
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
        mode = f" ({setup.mode})" if setup.mode else ""
        label = f"{setup.scenario}{mode} on {setup.stack}, {setup.driver}"
        started, evidence = time.monotonic(), None
        try:
            with self._on_host(), progress.activity(f"running {label}"):
                evidence = self._engine.run(handle, cell.request(seed, gpus, cores))
            trial = cell.trial(trial_id, seed, evidence)
        except _HostLost as error:
            return self._give_up([cell], error)
        except Unavailable as error:
            tools.raise_if_stopping()
            trial = Trial(trial_id, now(), error.outcome, seed, reason=str(error))
        self._recorder.add(setup, trial, evidence)
        count = f"{next(self._done)}" + f"/{self._planned}" * self._pace.counted
        progress.say(f"{count} {label}: {trial.outcome} ({time.monotonic() - started:.0f} s)")
        return []


def _missing(cell: CellRun, level: int) -> int:
    return max(0, min(level, cell.goal) - cell.have)


def _unfinished(targets: list[Target], level: int) -> list[Target]:
    return [target for target in targets if any(_missing(cell, level) for cell in target.cells)]

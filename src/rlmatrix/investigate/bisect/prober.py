"""Runs trials of one release after another, and counts them with those that earlier runs left."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlmatrix.investigate.bisect.commits import Commit
from rlmatrix.investigate.bisect.following import Followed
from rlmatrix.investigate.bisect.search import Tally
from rlmatrix.model.errors import BuildFailed, CannotRun, Unavailable
from rlmatrix.model.setup import Mode
from rlmatrix.model.stack import Stack
from rlmatrix.model.trial import Trial
from rlmatrix.plan import stacks
from rlmatrix.results.cells import CellResult
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.locking import lock_cell
from rlmatrix.run.trials import run_trials
from rlmatrix.system import progress


@dataclass
class Release:
    version: str  # or a commit's id
    untried: list[Stack]
    commit: Commit | None = None
    cell: Cell | None = None
    obstacle: str = "no stack with it can exist"


class Prober:
    def __init__(
        self, run: Run, releases: Sequence[Release], signature: str | None, test: str | None = None
    ) -> None:
        """`signature` is part of the one to follow; by default, the bad end's first. Of a suite's
        trials only one `test` counts."""
        self._test = test
        self._run, self.releases, self._wanted = run, releases, signature or ""
        self._host, self._driver = run.first_driver()
        self._new: set[str] = set()
        for release in releases:
            # Trials can exist only of a stack that is locked. A fallback's count only in its turn.
            if release.untried and run.plan.locks.find(release.untried[0]):
                self._lock_next(release)

    def result(self, release: Release) -> CellResult | None:
        return CellResult(release.cell.setup, self._trials(release)) if release.cell else None

    @property
    def followed(self) -> Followed:
        return Followed.among([*map(self._trials, self.releases)], self._wanted)

    def tallies(self) -> list[Tally]:
        followed = self.followed
        return [
            followed.tally(self._trials(each), cannot_run=not each.cell and not each.untried)
            for each in self.releases
        ]

    def run_trial(self, index: int, count: int = 1) -> None:
        release = self.releases[index]
        while release.cell or release.untried:
            if not release.cell:
                self._lock_next(release)
                if self._trials(release):
                    return
            if release.cell and self._add(release, release.cell, count):
                # A commit does not say which tensordict it needs, but fails in other ways without.
                is_odd = self.followed.tally(self._trials(release)).is_skipped
                if release.commit and release.untried and is_odd:
                    release.cell = None
                return
            if lost := self._run.lost.get(self._host):
                raise CannotRun(str(lost))
            if release.cell and self._trials(release):  # so another stack would be no remedy
                raise CannotRun(f"{release.cell.lock.stack}: {release.obstacle}")
            release.cell = None

    def _add(self, release: Release, cell: Cell, count: int) -> bool:
        trials = run_trials(self._run, {cell: count})[cell]
        self._new.update(each.id for each in trials)
        release.obstacle = self._run.recorder.last_reason(cell.setup) or "it did not run"
        return bool(trials)

    def _lock_next(self, release: Release) -> None:
        stack = stacks.planned(release.untried.pop(0), self._run.plan.locks)
        try:
            release.cell = lock_cell(self._run, stack, self._host, self._driver, Mode())
        except Unavailable as error:
            progress.say(f"{stack.wanted}: {error.with_log}")
            release.obstacle = str(error)
            if isinstance(error, BuildFailed):
                release.untried.clear()

    def _trials(self, release: Release) -> list[Trial]:
        trials = self._run.recorder.result(release.cell.setup).started if release.cell else []
        # What had no verdict in an earlier run may have been that run's trouble.
        return [self._part(each) for each in trials if each.has_verdict or each.id in self._new]

    def _part(self, trial: Trial) -> Trial:
        if not self._test or not trial.tests:
            return trial
        if (part := trial.by_test().get(self._test)) and part.has_verdict:
            return part
        reason = f"{self._test} is {part.outcome if part else 'not there'}"
        return Trial(trial.id, trial.finished, "not-run", trial.seed, reason=reason)

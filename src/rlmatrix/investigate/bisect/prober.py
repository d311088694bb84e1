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
    """A release or a commit that a bisection may try, and how far that has got."""

    version: str  # or a commit's id
    untried: list[Stack]  # to fall back on, in this order
    commit: Commit | None = None
    cell: Cell | None = None  # of the stack in use
    obstacle: str = "no stack with it can exist"


class Prober:
    """Gives the search its trials and its tallies.

    `signature` is a part of the one to follow, which is by default the bad end's first. With
    `test`, only that test counts in a suite's trials.
    """

    def __init__(
        self, run: Run, releases: Sequence[Release], signature: str | None, test: str | None = None
    ) -> None:
        self._run = run
        self._releases = releases
        self._wanted = signature or ""
        self._test = test
        self._host, self._driver = run.first_driver()
        self._new_trial_ids: set[str] = set()
        for release in releases:
            # Trials can exist only of a stack that is locked. A fallback's count only in its turn.
            if release.untried and run.plan.locks.find(release.untried[0]):
                self._lock_next_stack(release)

    def result(self, release: Release) -> CellResult | None:
        """Return the release's trials as a cell, or None if it has no locked stack."""
        if not release.cell:
            return None
        return CellResult(release.cell.setup, self._trials_of(release))

    @property
    def followed(self) -> Followed:
        trials = [self._trials_of(release) for release in self._releases]
        return Followed.among(trials, self._wanted)

    def tallies(self) -> list[Tally]:
        """Return the tally of each release, from the good end."""
        followed = self.followed
        tallies = []
        for release in self._releases:
            has_no_stack = not release.cell and not release.untried
            tallies.append(followed.tally(self._trials_of(release), cannot_run=has_no_stack))
        return tallies

    def run_trial(self, index: int, count: int = 1) -> None:
        """Run `count` trials of a release, on the first of its stacks that can run.

        None is run if a stack whose turn has just come has trials from an earlier run.
        """
        release = self._releases[index]
        while release.cell or release.untried:
            if not release.cell:
                self._lock_next_stack(release)
                if self._trials_of(release):
                    return
            if release.cell and self._add_trials(release, release.cell, count):
                # A commit does not say which tensordict it needs, but fails in other ways without.
                tells_nothing = self.followed.tally(self._trials_of(release)).is_skipped
                if release.commit and release.untried and tells_nothing:
                    release.cell = None
                return
            if why_lost := self._run.lost.get(self._host):
                raise CannotRun(str(why_lost))
            if release.cell and self._trials_of(release):  # so another stack would be no remedy
                raise CannotRun(f"{release.cell.lock.stack}: {release.obstacle}")
            release.cell = None

    def _add_trials(self, release: Release, cell: Cell, count: int) -> bool:
        """Run trials of the release's cell, and return whether any ran."""
        trials = run_trials(self._run, {cell: count})[cell]
        self._new_trial_ids.update(trial.id for trial in trials)
        release.obstacle = self._run.recorder.last_reason(cell.setup) or "it did not run"
        return bool(trials)

    def _lock_next_stack(self, release: Release) -> None:
        """Give the release a cell on its next untried stack, or note why that failed."""
        stack = stacks.planned(release.untried.pop(0), self._run.plan.locks)
        try:
            release.cell = lock_cell(self._run, stack, self._host, self._driver, Mode())
        except Unavailable as error:
            progress.say(f"{stack.wanted}: {error.with_log}")
            release.obstacle = str(error)
            if isinstance(error, BuildFailed):
                release.untried.clear()

    def _trials_of(self, release: Release) -> list[Trial]:
        if not release.cell:
            return []
        # What had no verdict in an earlier run may have been that run's trouble.
        return [
            self._part_that_counts(trial)
            for trial in self._run.recorder.result(release.cell.setup).started
            if trial.has_verdict or trial.id in self._new_trial_ids
        ]

    def _part_that_counts(self, trial: Trial) -> Trial:
        """Return the followed test's part of a suite's trial, or else the whole trial."""
        if not self._test or not trial.tests:
            return trial
        part = trial.by_test().get(self._test)
        if part and part.has_verdict:
            return part
        reason = f"{self._test} is {part.outcome if part else 'not there'}"
        return Trial(trial.id, trial.finished, "not-run", trial.seed, reason=reason)

"""Runs trials of one release after another, and counts them with those that earlier runs left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rlmatrix import progress
from rlmatrix.bisect.search import Tally
from rlmatrix.errors import CannotRun, Unavailable
from rlmatrix.lock.obtain import obtain
from rlmatrix.plan import stacks
from rlmatrix.results.cells import Cell
from rlmatrix.results.records import Trial
from rlmatrix.run.lab import Lab
from rlmatrix.run.targets import Target
from rlmatrix.stack import Stack


@dataclass
class Release:
    version: str
    untried: list[Stack]
    target: Target | None = None
    obstacle: str = "no stack with it can exist"


class Prober:
    def __init__(self, lab: Lab, releases: Sequence[Release], signature: str | None) -> None:
        """`signature` is part of the one to follow; by default, the bad end's first."""
        self._lab, self.releases, self._wanted = lab, releases, signature or ""
        self._lane, self.site = lab.first_site()
        for release in releases:
            # Trials can exist only of a stack that is locked. A fallback's count only in its turn.
            if release.untried and lab.plan.locks.find(release.untried[0]):
                release.target = self._locked(release, release.untried.pop(0))

    def cell(self, release: Release) -> Cell | None:
        target = release.target
        return Cell(target.cells[0].setup, self._trials(release)) if target else None

    @property
    def signature(self) -> str | None:
        failed = (each.signature or "" for each in self._trials(self.releases[-1]) if each.failed)
        return next((each for each in failed if self._wanted in each), None)

    def tallies(self) -> list[Tally]:
        signature, found = self.signature, []
        for release in self.releases:
            trials = self._trials(release)
            failures = sum(each.failed and each.signature == signature for each in trials)
            passes = sum(each.outcome == "pass" for each in trials)
            cannot_run = not release.target and not release.untried
            found.append(Tally(failures, passes, len(trials) - failures - passes, cannot_run))
        return found

    def run_trial(self, index: int) -> None:
        release = self.releases[index]
        while release.target or release.untried:
            if not release.target:
                release.target = self._locked(release, release.untried.pop(0))
                if self._trials(release):
                    return
            if release.target and self._run_once(release, release.target):
                return
            release.target = None

    def _run_once(self, release: Release, target: Target) -> bool:
        setup, before = target.cells[0].setup, len(self._trials(release))
        target.cells[0].goal = 1
        self._lane.run([target])
        if len(self._trials(release)) > before:
            return True
        if self._lane.runner and self._lane.runner.lost:
            raise CannotRun(str(self._lane.runner.lost))
        release.obstacle = self._lab.recorder.last_reason(setup) or "it did not run"
        if before:  # it ran earlier, so another stack would be no remedy
            raise CannotRun(f"{setup.stack}: {release.obstacle}")
        return False

    def _locked(self, release: Release, stack: Stack) -> Target | None:
        try:
            return self._target(stack)
        except Unavailable as error:
            progress.say(f"{stack}: {error}")
            release.obstacle = str(error)
            return None

    def _target(self, stack: Stack) -> Target:
        plan = self._lab.plan
        plan = replace(plan, stacks=[stacks.planned(stack, plan.locks)])
        obtain(plan, plan.stacks[0], plan.scenarios[0].entry.requires)
        (target,) = self._lab.targets_of(plan, self._lane, [self.site])
        return target

    def _trials(self, release: Release) -> list[Trial]:
        if not release.target:
            return []
        setup = release.target.cells[0].setup
        # What had no verdict in an earlier run may have been that run's trouble.
        return [
            each
            for each in self._lab.recorder.trials(setup)
            if each.has_verdict or each.finished > self._lab.began
        ]

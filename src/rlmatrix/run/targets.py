"""From a plan to the locked stacks that must be built, each with its cells."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rlmatrix import progress
from rlmatrix.engines.current import CurrentEngine
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import Unavailable
from rlmatrix.lock.lockfile import Lock
from rlmatrix.lock.obtain import obtain
from rlmatrix.matrix.model import DEFAULT_BASE
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.results.records import Setup
from rlmatrix.run.cell import CellRun, measured_with
from rlmatrix.run.recorder import Recorder
from rlmatrix.run.sites import Site
from rlmatrix.stack import Stack


@dataclass
class Target:
    lock: Lock
    cells: list[CellRun] = field(default_factory=list)


class TargetFinder:
    def __init__(
        self, plan: Plan, engine: Engine | None, sites: list[Site], recorder: Recorder, mode: str
    ) -> None:
        """Without an engine, every site must have an excuse."""
        self._plan, self._engine, self._sites = plan, engine, sites
        self._recorder, self._mode = recorder, mode

    def find(self) -> list[Target]:
        """In an order that keeps together the stacks that share the most."""
        if isinstance(self._engine, CurrentEngine):
            stack, digest = self._engine.identify()
            cells = [self._cell(stack, digest, *pair) for pair in self._runnable(None, stack)]
            return [Target(Lock(stack, ()), cells)]
        targets: dict[str, Target] = {}
        for planned in self._plan.stacks:
            for lock, site, scenario in self._locked(planned):
                target = targets.setdefault(lock.digest, Target(lock))
                cell = self._cell(lock.stack, lock.digest, site, scenario)
                if all(cell.setup != other.setup for other in target.cells):
                    target.cells.append(cell)
        if not (engine := self._engine):
            return []
        return sorted(targets.values(), key=lambda target: list(engine.parts(target.lock)))

    def _locked(self, planned: PlannedStack) -> Iterator[tuple[Lock, Site, Scenario]]:
        groups: dict[tuple[str, ...], list[tuple[Site, Scenario]]] = {}
        for site, scenario in self._runnable(planned, planned.shown):
            groups.setdefault(tuple(scenario.entry.requires), []).append((site, scenario))
        for requires, pairs in groups.items():
            try:
                lock = obtain(self._plan, planned, requires)
            except Unavailable as error:
                progress.say(f"{planned.shown}: {error}")
                setups = (self._setup(planned.shown, *pair) for pair in pairs)
                self._recorder.excuse(setups, error.outcome, str(error))
            else:
                yield from ((lock, *pair) for pair in pairs)

    def _runnable(
        self, planned: PlannedStack | None, stack: Stack
    ) -> Iterator[tuple[Site, Scenario]]:
        for site in self._sites:
            for scenario in self._plan.scenarios:
                if not self._plan.selects(planned, site.row, scenario):
                    continue
                if site.excuse:
                    self._recorder.excuse(
                        [self._setup(stack, site, scenario)], "not-run", site.excuse
                    )
                else:
                    yield site, scenario

    def _cell(self, stack: Stack, lock: str, site: Site, scenario: Scenario) -> CellRun:
        setup = replace(
            self._setup(stack, site, scenario), lock=lock, **measured_with(site, scenario)
        )
        base = self._plan.source.matrix.base_image
        if setup.engine in ("docker", "kubernetes") and base != DEFAULT_BASE:
            setup = replace(setup, settings={**setup.settings, "base_image": base})
        return CellRun(site, scenario, setup, goal=scenario.trials)

    def _setup(self, stack: Stack, site: Site, scenario: Scenario) -> Setup:
        row = site.row
        setup = Setup(
            stack, scenario.name, row.label, site.driver, row.simulated, remote=bool(row.host)
        )
        if site.excuse or not self._engine:
            return setup
        return replace(
            setup,
            driver_version=site.driver_version,
            gpu=site.gpu,
            platform=self._engine.platform,
            engine=self._engine.name,
            mode=self._mode,
            expect=scenario.expect,
            asked_by=self._asked_by(scenario),
        )

    def _asked_by(self, scenario: Scenario) -> tuple[str, ...]:
        matrix, script = os.path.relpath(self._plan.source.path), self._plan.script
        is_given_script = script and scenario is self._plan.scenarios[0]
        which = (
            (os.path.relpath(script),)
            if script and is_given_script
            else ("--scenario", scenario.name)
        )
        return which if matrix == "matrix.yaml" else ("-f", matrix, *which)

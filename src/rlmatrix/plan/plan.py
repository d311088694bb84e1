"""Applies a selection to a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rlmatrix.matrix.axes import Filter
from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import DriverRow, Profile, family_of
from rlmatrix.model.errors import BadInput, nearest
from rlmatrix.model.stack import Stack
from rlmatrix.plan import scenarios, stacks
from rlmatrix.plan.filters import Filters, names_of_row
from rlmatrix.plan.locks import LockStore
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.plan.selection import Selection, parse_only
from rlmatrix.plan.shards import shard_of
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.system.privacy import Mask

MAX_CELLS = 100_000


class PlannedCell(NamedTuple):
    """A cell, before its stack is locked and its host is opened."""

    stack: PlannedStack
    row: DriverRow | None  # None where the matrix leaves the driver to this machine
    scenario: Scenario


@dataclass(frozen=True)
class Plan:
    """The stacks and scenarios that are selected, and the filters that pair them into cells."""

    source: MatrixFile
    locks: LockStore
    stacks: list[PlannedStack]
    skipped: list[PlannedStack]
    scenarios: list[Scenario]
    filters: list[Filters]  # a cell is selected if it matches one filter of every group
    names_drivers: bool  # whether any of them does

    def selects(
        self,
        stack: PlannedStack | None = None,
        row: DriverRow | None = None,
        scenario: Scenario | None = None,
    ) -> bool:
        """Whether the filters select a cell with these parts. One left out matches any filter."""
        for group in self.filters:
            matching = group.all
            if stack:
                matching &= group.of_stack(stack.wanted, stack.shown)
            if row:
                matching &= group.of_row(row)
            if scenario:
                matching &= group.of_scenario(scenario.name)
            if not matching:
                return False
        return True

    @property
    def rows(self) -> list[DriverRow]:
        """The rows under `drivers` that are selected."""
        return [row for row in self.source.matrix.drivers if self.selects(row=row)]

    def cells(self) -> list[PlannedCell]:
        """Return each selected combination of a stack, a driver's row and a scenario."""
        rows: list[DriverRow | None] = [*self.rows] if self.source.matrix.drivers else [None]
        return [
            PlannedCell(stack, row, scenario)
            for stack in self.stacks
            for row in rows
            for scenario in self.scenarios
            if self.selects(stack, row, scenario)
        ]

    def in_doubt(self) -> list[PlannedStack]:
        """Return the stacks whose locks may yet show that they are unselected, or excluded."""
        groups = [*self.filters, Filters(self.source.matrix.exclude)]
        packages = {name for group in groups for name in group.packages}
        unlocked = [stack for stack in self.stacks if not stack.is_locked]
        return [stack for stack in unlocked if packages & stack.wanted.keys()]


def make_plan(
    source: MatrixFile,
    selection: Selection,
    stack: Stack | None = None,
    locks: LockStore | None = None,
) -> Plan:
    """Return what a selection asks of a matrix. `stack` takes the place of the matrix's own."""
    profile = _profile(source, selection.profile)
    only = parse_only(selection.only, source.matrix.packages)
    _refuse_too_many_cells(source)
    locks = locks or LockStore(source.folder / source.matrix.locks)
    all_stacks = [stacks.planned(stack, locks)] if stack else stacks.expand(source, locks)
    groups = _filter_groups(source, selection, profile, only)
    plan = Plan(
        source,
        locks,
        stacks=[],
        skipped=[],
        scenarios=[],
        filters=[Filters(group) for group in groups],
        names_drivers=any(cell_filter.driver for group in groups for cell_filter in group),
    )
    selected = [planned for planned in all_stacks if plan.selects(planned)]
    plan.stacks.extend(planned for planned in selected if not planned.skipped_because)
    plan.skipped.extend(planned for planned in selected if planned.skipped_because)
    asked_for = _scenarios(source, selection, profile, only)
    plan.scenarios.extend(scenario for scenario in asked_for if plan.selects(scenario=scenario))
    if selection.test:
        plan = replace(plan, scenarios=_only_the_test(selection.test, plan.scenarios))
    if only:
        _refuse_unmatched_stack_values(source, only, all_stacks)
        _refuse_unmatched_drivers(source, only)
    if not plan.cells():
        raise _nothing_selected(plan, selection)
    if selection.shard:
        return replace(plan, stacks=shard_of(plan.stacks, *selection.shard))
    return plan


def _profile(source: MatrixFile, name: str | None) -> Profile:
    profiles = source.matrix.profiles
    if name is not None and name not in profiles:
        raise source.problem(f"no profile {name!r}; {nearest(name, profiles)}", "profiles")
    return profiles[name] if name else Profile()


def _refuse_too_many_cells(source: MatrixFile) -> None:
    matrix = source.matrix
    cells = stacks.count(source) * max(len(matrix.drivers), 1)
    cells *= sum(scenarios.count(source, name) for name in matrix.scenarios)
    if cells > MAX_CELLS:
        many = f"{cells:,}" if cells < 10**12 else "countless"
        cause = f"the matrix has {many} cells, and the limit is {MAX_CELLS:,}"
        raise source.problem(cause, "axes" if matrix.axes else "include")


def _filter_groups(
    source: MatrixFile, selection: Selection, profile: Profile, only: Filter | None
) -> list[list[Filter]]:
    """Return the profile's filters as one group, and that of `--only` as another."""
    groups = []
    if profile.only:
        groups.append(profile.only)
    if only:
        groups.append([only])
    if selection.script:
        return [
            _admit_script(scenarios.name_for(selection.script, source), group) for group in groups
        ]
    return groups


def _admit_script(script: str, group: Sequence[Filter]) -> list[Filter]:
    """Add a script to the filters' scenarios, if none of the filters would select it.

    A script on the command line always runs.
    """
    for cell_filter in group:
        families = [family_of(name) for name in cell_filter.scenario]
        if not families or script in families:
            return list(group)
    return [
        cell_filter.model_copy(update={"scenario": [*cell_filter.scenario, script]})
        for cell_filter in group
    ]


def _scenarios(
    source: MatrixFile, selection: Selection, profile: Profile, only: Filter | None
) -> list[Scenario]:
    """Return the scenarios that are asked for, with the selection's trials and checks."""
    chosen: dict[str, Scenario] = {}
    if selection.script:
        for scenario in scenarios.from_script(source, selection.script, selection.arguments):
            chosen[scenario.name] = scenario
    script_families = {family_of(name) for name in chosen}
    for name in _names_asked_for(source, selection, profile, only):
        if family_of(name) not in script_families:
            chosen.update(_scenarios_called(Mask().paths_in(name), source))
    if not selection.check:
        chosen = {name: scenario.unchecked() for name, scenario in chosen.items()}
    trials = selection.trials or profile.trials
    return [replace(scenario, trials=trials or scenario.trials) for scenario in chosen.values()]


def _names_asked_for(
    source: MatrixFile, selection: Selection, profile: Profile, only: Filter | None
) -> Sequence[str]:
    """Return the scenarios' names from the command line, or else the profile or the matrix."""
    if selection.scenarios:
        return selection.scenarios
    if only and only.scenario:
        return only.scenario
    if selection.script:
        return []
    return profile.scenarios or list(source.matrix.scenarios)


def _scenarios_called(name: str, source: MatrixFile) -> dict[str, Scenario]:
    """Return the one scenario with this name, or all those of the family with this name."""
    family = family_of(name)
    known = [*source.matrix.scenarios, *BUILTINS]
    if family not in known:
        raise BadInput(f"unknown scenario {name!r}; {nearest(name, known)}")
    variants = {scenario.name: scenario for scenario in scenarios.from_matrix(source, family)}
    if name in variants:
        return {name: variants[name]}
    if name != family:
        raise BadInput(f"unknown scenario {name!r}; there are {', '.join(variants)}")
    return variants


def _only_the_test(test: str, selected: Sequence[Scenario]) -> list[Scenario]:
    """Return a scenario for this test in each of the selected suites."""
    suites = [scenario for scenario in selected if scenario.is_whole_suite]
    if not suites:
        raise BadInput("--test is for a `pytest` scenario, and none is selected")
    return [suite.with_test(test) for suite in suites]


def _refuse_unmatched_stack_values(
    source: MatrixFile, only: Filter, all_stacks: list[PlannedStack]
) -> None:
    """Raise for a value that matches no stack, so that a typo cannot hide behind another value."""
    for axis, values in only.by_key.items():
        if axis in ("driver", "scenario"):
            continue
        for value in values:
            alone = Filters([Filter.model_validate({axis: value}, context=[*only.packages])])
            if any(alone.of_stack(stack.wanted, stack.shown) for stack in all_stacks):
                continue
            present = [
                stack.shown[axis] or "matching" for stack in all_stacks if axis in stack.shown
            ]
            raise BadInput(
                f"--only {axis}={value} matches no stack in {source.path}; "
                f"it has {', '.join(dict.fromkeys(present))}"
            )


def _refuse_unmatched_drivers(source: MatrixFile, only: Filter) -> None:
    rows = source.matrix.drivers
    if not rows:
        return
    for value in only.driver:
        if not any(value in names_of_row(row) for row in rows):
            hint = nearest(value, [row.label for row in rows])
            raise BadInput(f"--only driver={value} matches no row in {source.path}; {hint}")


def _nothing_selected(plan: Plan, selection: Selection) -> BadInput:
    reasons = list(dict.fromkeys(stack.skipped_because or "" for stack in plan.skipped))[:3]
    cause = "the selection matches no cell" if plan.filters else "no stack can be built"
    if reasons and not plan.stacks:
        cause += f": {'; '.join(reasons)}"
    where = ("profiles", selection.profile) if selection.profile else ()
    return plan.source.problem(cause, *where)

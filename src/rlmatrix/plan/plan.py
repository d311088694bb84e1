"""Applies a selection to a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Plan:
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
        return all(
            (group.of_stack(stack.wanted, stack.shown) if stack else group.all)
            & (group.of_row(row) if row else group.all)
            & (group.of_scenario(scenario.name) if scenario else group.all)
            for group in self.filters
        )

    @property
    def rows(self) -> list[DriverRow]:
        return [row for row in self.source.matrix.drivers if self.selects(row=row)]

    def cells(self) -> list[tuple[PlannedStack, DriverRow | None, Scenario]]:
        """The row is None where the matrix leaves the driver to this machine."""
        rows: list[DriverRow | None] = [*self.rows] if self.source.matrix.drivers else [None]
        return [
            (stack, row, scenario)
            for stack in self.stacks
            for row in rows
            for scenario in self.scenarios
            if self.selects(stack, row, scenario)
        ]

    def in_doubt(self) -> list[PlannedStack]:
        """The stacks whose locks may yet show that they are not selected, or are excluded."""
        groups = [*self.filters, Filters(self.source.matrix.exclude)]
        named = {name for group in groups for name in group.packages}
        return [each for each in self.stacks if not each.is_locked and named & each.wanted.keys()]


def make_plan(
    source: MatrixFile,
    selection: Selection,
    stack: Stack | None = None,
    locks: LockStore | None = None,
) -> Plan:
    """`stack` takes the place of the matrix's own."""
    profile = _profile(source, selection.profile)
    only = parse_only(selection.only, source.matrix.packages)
    _refuse_too_many_cells(source)
    locks = locks or LockStore(source.folder / source.matrix.locks)
    everything = [stacks.planned(stack, locks)] if stack else stacks.expand(source, locks)
    groups = [group for group in (profile.only, [only] if only else []) if group]
    if selection.script:
        groups = [
            _admitting(scenarios.name_for(selection.script, source), group) for group in groups
        ]
    names_drivers = any(each.driver for group in groups for each in group)
    plan = Plan(source, locks, [], [], [], [*map(Filters, groups)], names_drivers)
    for each in filter(plan.selects, everything):
        (plan.skipped if each.skipped_because else plan.stacks).append(each)
    named = _scenarios(source, selection, profile, only)
    plan.scenarios.extend(each for each in named if plan.selects(scenario=each))
    if selection.test:
        if not (suites := [each for each in plan.scenarios if each.is_whole_suite]):
            raise BadInput("--test is for a `pytest` scenario, and none is selected")
        plan.scenarios[:] = [each.with_test(selection.test) for each in suites]
    if only:
        _refuse_unmatched_values(source, only, everything)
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


def _admitting(script: str, group: Sequence[Filter]) -> list[Filter]:
    """A script on the command line always runs, so filters that all name scenarios name it too."""
    if any(not each.scenario or script in map(family_of, each.scenario) for each in group):
        return [*group]
    return [each.model_copy(update={"scenario": [*each.scenario, script]}) for each in group]


def _scenarios(
    source: MatrixFile, selection: Selection, profile: Profile, only: Filter | None
) -> list[Scenario]:
    path = selection.script
    script = scenarios.from_script(source, path, selection.arguments) if path else []
    own = [family_of(each.name) for each in script]
    asked = [*selection.scenarios] or (only.scenario if only else [])
    names = asked if asked or script else profile.scenarios or [*source.matrix.scenarios]
    known, chosen = [*source.matrix.scenarios, *BUILTINS], {each.name: each for each in script}
    for name in (Mask().paths_in(each) for each in names if family_of(each) not in own):
        if family_of(name) not in known:
            raise BadInput(f"unknown scenario {name!r}; {nearest(name, known)}")
        family = {each.name: each for each in scenarios.from_matrix(source, family_of(name))}
        if name != family_of(name) and name not in family:
            raise BadInput(f"unknown scenario {name!r}; there are {', '.join(family)}")
        chosen |= {name: family[name]} if name in family else family
    trials = selection.trials or profile.trials
    if not selection.check:
        chosen = {name: scenario.unchecked() for name, scenario in chosen.items()}
    return [replace(each, trials=trials or each.trials) for each in chosen.values()]


def _refuse_unmatched_values(
    source: MatrixFile, only: Filter, everything: list[PlannedStack]
) -> None:
    """A mistyped value must not hide behind another that matches."""
    for axis, values in only.by_key.items():
        for value in values if axis not in ("driver", "scenario") else ():
            alone = Filters([Filter.model_validate({axis: value}, context=[*only.packages])])
            if not any(alone.of_stack(each.wanted, each.shown) for each in everything):
                present = (e.shown[axis] or "matching" for e in everything if axis in e.shown)
                raise BadInput(
                    f"--only {axis}={value} matches no stack in {source.path}; "
                    f"it has {', '.join(dict.fromkeys(present))}"
                )
    rows = source.matrix.drivers
    for value in only.driver if rows else ():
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

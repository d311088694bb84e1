"""Applies a selection to a matrix."""

from dataclasses import dataclass, replace
from pathlib import Path

from rlmatrix.errors import BadInput, nearest
from rlmatrix.lock.store import LockStore
from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import DriverRow, Filter, Profile
from rlmatrix.plan import scenarios, stacks
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.plan.selection import Selection
from rlmatrix.plan.shards import shard_of
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.stack import AXES, Stack, is_within


@dataclass(frozen=True)
class Plan:
    source: MatrixFile
    locks: LockStore
    stacks: list[PlannedStack]
    skipped: list[PlannedStack]
    scenarios: list[Scenario]
    # A cell is selected if it matches one filter of every group.
    filters: list[list[Filter]]
    script: Path | None = None

    def selects(
        self,
        stack: PlannedStack | None = None,
        row: DriverRow | None = None,
        scenario: Scenario | None = None,
    ) -> bool:
        def passes(wanted: Filter) -> bool:
            return (
                (not stack or stack.matches(wanted))
                and (not row or not wanted.driver or any(_is_row(row, x) for x in wanted.driver))
                and (not scenario or not wanted.scenario or scenario.name in wanted.scenario)
            )

        return all(any(map(passes, group)) for group in self.filters)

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


def _is_row(row: DriverRow, wanted: str) -> bool:
    """`simulated` names the plain row, so that it can be run without its faulty variants."""
    return wanted == row.label or (not row.simulated and is_within(row.driver, wanted))


def make_plan(source: MatrixFile, selection: Selection, stack: Stack | None = None) -> Plan:
    """`stack` takes the place of the matrix's own."""
    profile = _profile(source, selection.profile)
    locks = LockStore(source.folder / source.matrix.locks)
    everything = [stacks.planned(stack, locks)] if stack else stacks.expand(source, locks)
    filters = [
        group for group in (profile.only, [selection.only] if selection.only else []) if group
    ]
    plan = Plan(
        source, locks, [], [], _scenarios(source, selection, profile), filters, selection.script
    )
    for each in filter(plan.selects, everything):
        (plan.skipped if each.skipped_because else plan.stacks).append(each)
    plan = replace(plan, scenarios=[each for each in plan.scenarios if plan.selects(scenario=each)])
    if selection.only:
        _refuse_unmatched_values(plan, selection.only, everything)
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


def _scenarios(source: MatrixFile, selection: Selection, profile: Profile) -> list[Scenario]:
    asked = [*selection.scenarios] or (selection.only.scenario if selection.only else [])
    known = [*source.matrix.scenarios, *BUILTINS]
    for name in asked:
        if name not in known:
            raise BadInput(f"unknown scenario {name!r}; {nearest(name, known)}")
    names = asked if asked or selection.script else profile.scenarios or source.matrix.scenarios
    chosen = [scenarios.from_matrix(source, name) for name in dict.fromkeys(names)]
    if selection.script:
        script = scenarios.from_script(selection.script, source.matrix.defaults)
        chosen = [script, *(each for each in chosen if each.name != script.name)]
    trials = selection.trials or profile.trials
    return [replace(each, trials=trials or each.trials) for each in chosen]


def _refuse_unmatched_values(plan: Plan, only: Filter, everything: list[PlannedStack]) -> None:
    """A mistyped value must not hide behind another that matches."""
    for axis in AXES:
        for value in getattr(only, axis):
            alone = Filter.model_validate({axis: value})
            if not any(stack.matches(alone) for stack in everything):
                present = [getattr(stack.shown, axis) or "matching" for stack in everything]
                raise BadInput(
                    f"--only {axis}={value} matches no stack in {plan.source.path}; "
                    f"it has {', '.join(dict.fromkeys(present))}"
                )
    rows = plan.source.matrix.drivers
    for value in only.driver if rows else ():
        if not any(_is_row(row, value) for row in rows):
            hint = nearest(value, [row.label for row in rows])
            raise BadInput(f"--only driver={value} matches no row in {plan.source.path}; {hint}")


def _nothing_selected(plan: Plan, selection: Selection) -> BadInput:
    reasons = list(dict.fromkeys(stack.skipped_because or "" for stack in plan.skipped))[:3]
    cause = "the selection matches no cell" if plan.filters else "no stack can be built"
    if reasons and not plan.stacks:
        cause += f": {'; '.join(reasons)}"
    where = ("profiles", selection.profile) if selection.profile else ()
    return plan.source.problem(cause, *where)

"""Says which axis separates failing stacks from passing ones, or that the data cannot tell."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

from rlmatrix.model.stack import Stack, axes_between, axes_of, title_of, values_of
from rlmatrix.model.versions import natural_key
from rlmatrix.plan import catalog
from rlmatrix.report import labels
from rlmatrix.results import rates
from rlmatrix.results.cells import CellResult, grouped

_MOST_VALUES_NAMED = 6
_MOST_STACKS_MIXED = 20  # of each side
_LARGEST_EXPONENT = 900  # so that a power of two still fits a float


class _Group(NamedTuple):
    """What cells must share for their stacks to be compared."""

    scenario: str
    driver: str  # with its engine


class _Count(NamedTuple):
    failures: int
    trials: int


def explain_failures(cells: Sequence[CellResult]) -> list[str]:
    """Return sentences on which stacks and drivers each scenario fails.

    A sentence that holds on several drivers is given once, with all of them.
    """
    with_trials = [cell for cell in cells if cell.trials]
    drivers_by_sentence: dict[tuple[str, str], list[str]] = {}
    for group, group_cells in grouped(with_trials, _group_of).items():
        for text in _compare_stacks(group_cells):
            drivers_by_sentence.setdefault((group.scenario, text), []).append(group.driver)
    sentences = [
        f"{scenario} [{'; '.join(drivers)}]: {text}"
        for (scenario, text), drivers in drivers_by_sentence.items()
    ]
    return [*sentences, *_compare_drivers(with_trials)]


def _group_of(cell: CellResult) -> _Group:
    return _Group(labels.scenario(cell.setup), labels.driver_and_engine(cell.setup))


def _count(cells: Sequence[CellResult], outcome: str | None = None) -> _Count:
    """Add up the cells' trials, and their failures: all, or those with this outcome."""
    failures = sum(cell.failed_with([outcome]) if outcome else cell.failed for cell in cells)
    return _Count(failures, sum(len(cell.trials) for cell in cells))


def _chance_of_so_many(count: _Count, other: _Count) -> float:
    return rates.chance_of_so_many(count.failures, count.trials, other.failures, other.trials)


def _compare_drivers(cells: Sequence[CellResult]) -> Iterator[str]:
    """Yield a sentence for each scenario that fails on one driver and never on another.

    Only real hosts are compared, and only on the stacks that both ran.
    """
    groups: dict[_Group, dict[Stack, CellResult]] = {}
    for cell in cells:
        if not cell.setup.simulated and not cell.cases:
            groups.setdefault(_group_of(cell), {})[cell.setup.stack] = cell
    for first, second in permutations(groups, 2):
        if first.scenario != second.scenario:
            continue
        shared = [stack for stack in groups[first] if stack in groups[second]]
        on_first = _count([groups[first][stack] for stack in shared])
        on_second = _count([groups[second][stack] for stack in shared])
        fails_only_on_first = on_first.failures and not on_second.failures
        if fails_only_on_first and _chance_of_so_many(on_first, on_second) <= rates.ALPHA / 2:
            yield (
                f"{first.scenario} fails on [{first.driver}] and not on [{second.driver}], "
                f"on the same stacks: {on_first.failures}/{on_first.trials} "
                f"against {on_second.failures}/{on_second.trials}."
            )


def _compare_stacks(cells: list[CellResult]) -> Iterator[str]:
    """Yield a sentence for each unexpected outcome of one group, and for each suspect card."""
    if any(cell.cases or cell.tests for cell in cells):  # which have no one rate to compare
        return
    outcomes = dict.fromkeys(failure.outcome for cell in cells for failure in cell.unexpected)
    for outcome in outcomes:
        failing = [cell for cell in cells if cell.failed_with([outcome])]
        # A cell that always failed in another way never had the chance to fail in this one.
        passing = [
            cell for cell in cells if cell.outcomes["pass"] and not cell.failed_with([outcome])
        ]
        yield f"{labels.outcome_name(outcome)} {_say_where_it_fails(failing, passing, outcome)}."
    for cell in cells:
        if card := cell.suspect_card:
            yield f"on {cell.setup.stack}, every failure was on one card, {card}."


def _say_where_it_fails(failing: list[CellResult], passing: list[CellResult], outcome: str) -> str:
    """Return the rest of a sentence that starts with the outcome's name."""
    bad = [cell.setup.stack for cell in failing]
    good = [cell.setup.stack for cell in passing]
    count = _count(failing, outcome)
    if not good:
        where = str(bad[0]) if len(bad) == 1 else f"each of {len(bad)} stacks"
        return f"on {where}, in {count.failures} of {count.trials} trials"

    axes = _independent_axes(bad + good)
    separating = [axis for axis in axes_between(bad, good) if axis in axes]
    text = _say_what_separates(bad, good, separating)

    irrelevant = [
        title_of(axis) for axis in axes if _makes_no_difference(axis, axes, failing, good, outcome)
    ]
    if irrelevant:
        verb = "makes" if len(irrelevant) == 1 else "make"
        text += f"; {' and '.join(irrelevant)} {verb} no difference"

    # The split was chosen by looking at the failures, so every split that might have been counts.
    chance = _chance_of_so_many(count, _count(passing, outcome))
    if chance > rates.ALPHA / _count_possible_splits(bad + good, separating):
        text += " (few trials, so this could be chance)"
    return text


def _say_what_separates(bad: list[Stack], good: list[Stack], separating: list[str]) -> str:
    if not separating:
        return f"on {len(bad)} of {len(bad) + len(good)} stacks; no one axis separates them"
    conditions = [f"{title_of(axis)} {_name_values(values_of(bad, axis))}" for axis in separating]
    text = f"only with {' and '.join(conditions)}"
    if len(separating) > 1:
        text += ". These moved together, so the data cannot tell which matters"
        if stack := _find_deciding_stack(bad, good, separating):
            forced = " (forced)" if stack.force else ""
            text += f"; {stack}{forced} would tell"
    return text


def _count_possible_splits(stacks: list[Stack], separating: list[str]) -> int:
    """Count the ways to part a separating axis's values, or else the stacks, into bad and good."""
    items = min((len(values_of(stacks, axis)) for axis in separating), default=len(stacks))
    subsets: int = 2 ** min(items, _LARGEST_EXPONENT)
    return subsets - 2  # neither side may be empty


def _name_values(values: set[str]) -> str:
    ordered = sorted(values, key=natural_key)
    text = "/".join(ordered[:_MOST_VALUES_NAMED])
    if len(ordered) > _MOST_VALUES_NAMED:
        text += f" and {len(ordered) - _MOST_VALUES_NAMED} more"
    return text


def _independent_axes(stacks: list[Stack]) -> list[str]:
    """Return the stacks' axes. tensordict counts as part of torchrl unless it was varied alone."""
    pairs = {(stack.torchrl, stack.tensordict) for stack in stacks}
    is_tensordict_varied = len(pairs) > len(values_of(stacks, "torchrl"))
    return [axis for axis in axes_of(stacks) if axis != "tensordict" or is_tensordict_varied]


def _makes_no_difference(
    axis: str, axes: list[str], failing: list[CellResult], good: list[Stack], outcome: str
) -> bool:
    """Whether the data shows that an axis has no part in a failure."""

    def other_values(stack: Stack) -> tuple[str, ...]:
        return tuple(stack.get(other) or "" for other in axes if other != axis)

    # The cells of each entry differ only in this axis.
    siblings = grouped(failing, lambda cell: other_values(cell.setup.stack))
    bad = [cell.setup.stack for cell in failing]
    survives_a_change = len(siblings) < len(failing)
    every_good_value_also_fails = values_of(good, axis) <= values_of(bad, axis)
    a_change_ends_it = any(other_values(stack) in siblings for stack in good)
    if not survives_a_change or not every_good_value_also_fails or a_change_ends_it:
        return False
    return all(_have_one_rate(cells, outcome) for cells in siblings.values())


def _have_one_rate(cells: list[CellResult], outcome: str) -> bool:
    """Whether chance can explain how the outcome's rate differs between any two of the cells."""
    counts = {_count([cell], outcome) for cell in cells}
    pairs = permutations(counts, 2)
    return all(_chance_of_so_many(one, other) > rates.ALPHA for one, other in pairs)


def _find_deciding_stack(bad: list[Stack], good: list[Stack], axes: list[str]) -> Stack | None:
    """Return an untried stack that takes one of the tangled axes from the other side."""
    tried = {stack.with_(tensordict=None).forced(force=False) for stack in bad + good}
    swappable = [axis for axis in axes if axis != "tensordict"]
    # torchrl first, since it is the usual culprit and the cheapest to swap.
    swappable.sort(key=lambda axis: axis != "torchrl")
    pairs = []
    for bad_stack, good_stack in product(bad[:_MOST_STACKS_MIXED], good[:_MOST_STACKS_MIXED]):
        pairs += [(bad_stack, good_stack), (good_stack, bad_stack)]

    for force in (False, True):
        for axis in swappable:
            for base, donor in pairs:
                values = {**base, "tensordict": None, axis: donor.get(axis)}
                mixed = Stack({name: value for name, value in values.items() if value})
                candidate = mixed.forced(force=force)
                if mixed not in tried and not catalog.why_impossible(candidate):
                    return candidate
    return None

"""Says which axis separates failing stacks from passing ones, or that the data cannot tell."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from rlmatrix.model.stack import Stack, axes_between, axes_of, title_of, values_of
from rlmatrix.model.versions import natural
from rlmatrix.plan import catalog
from rlmatrix.report import labels
from rlmatrix.results import rates
from rlmatrix.results.cells import CellResult, grouped

_MAX_VALUES = 6


def explain_failures(cells: Sequence[CellResult]) -> list[str]:
    tried = (cell for cell in cells if cell.trials)
    groups = grouped(tried, lambda cell: (labels.scenario(cell.setup), labels.site(cell.setup)))
    sites: dict[tuple[str, str], list[str]] = {}
    for (scenario, site), group in groups.items():
        for text in _about(group):
            sites.setdefault((scenario, text), []).append(site)
    sentences = [f"{name} [{'; '.join(where)}]: {text}" for (name, text), where in sites.items()]
    return [*sentences, *_between_drivers(cells)]


def _between_drivers(cells: Sequence[CellResult]) -> Iterator[str]:
    """Real hosts only, and only on the stacks that both ran."""
    sites: dict[tuple[str, str], dict[Stack, CellResult]] = {}
    for cell in cells:
        if cell.trials and not cell.setup.simulated and not cell.cases:
            key = (labels.scenario(cell.setup), labels.site(cell.setup))
            sites.setdefault(key, {})[cell.setup.stack] = cell
    for ((scenario, here), ours), ((other, there), theirs) in permutations(sites.items(), 2):
        shared = [stack for stack in ours if stack in theirs] if scenario == other else []
        failing, passing = ([site[stack] for stack in shared] for site in (ours, theirs))
        counts = (*_totals(failing), *_totals(passing))
        if counts[0] and not counts[2] and rates.chance_of_so_many(*counts) <= rates.ALPHA / 2:
            text = "{}/{} against {}/{}".format(*counts)
            yield f"{scenario} fails on [{here}] and not on [{there}], on the same stacks: {text}."


def _totals(cells: Sequence[CellResult], outcome: str | None = None) -> tuple[int, int]:
    failures = sum(cell.failed_with([outcome]) if outcome else cell.failed for cell in cells)
    return failures, sum(len(cell.trials) for cell in cells)


def _about(cells: list[CellResult]) -> Iterator[str]:
    if any(cell.cases or cell.tests for cell in cells):  # which have no one rate to compare
        return
    for outcome in dict.fromkeys(each.outcome for cell in cells for each in cell.unexpected):
        failing = [cell for cell in cells if cell.failed_with([outcome])]
        # A cell that always failed in another way never had the chance to fail in this one.
        passing = [c for c in cells if c.outcomes["pass"] and not c.failed_with([outcome])]
        yield f"{labels.outcome_name(outcome)} {_where(failing, passing, outcome)}."
    for cell in cells:
        if card := cell.suspect_card:
            yield f"on {cell.setup.stack}, every failure was on one card, {card}."


def _where(failing: list[CellResult], passing: list[CellResult], outcome: str) -> str:
    bad, good = ([cell.setup.stack for cell in cells] for cells in (failing, passing))
    if not good:
        where = str(bad[0]) if len(bad) == 1 else f"each of {len(bad)} stacks"
        return "on {}, in {} of {} trials".format(where, *_totals(failing, outcome))
    axes = _independent_axes(bad + good)
    separating = [axis for axis in axes_between(bad, good) if axis in axes]
    if not separating:
        text = f"on {len(bad)} of {len(bad) + len(good)} stacks; no one axis separates them"
    elif len(separating) == 1:
        (axis,) = separating
        text = f"only with {title_of(axis)} {_some(values_of(bad, axis))}"
    else:
        which = " and ".join(
            f"{title_of(axis)} {_some(values_of(bad, axis))}" for axis in separating
        )
        text = f"only with {which}. These moved together, so the data cannot tell which matters"
        if stack := _deciding_stack(bad, good, separating):
            text += f"; {stack}{' (forced)' if stack.force else ''} would tell"
    idle = [
        title_of(axis) for axis in axes if _makes_no_difference(axis, axes, failing, good, outcome)
    ]
    if idle:
        text += f"; {' and '.join(idle)} make{'s' if len(idle) == 1 else ''} no difference"
    # The split was chosen by looking at the failures, so every split that might have been counts.
    values = min((len(values_of(bad + good, axis)) for axis in separating), default=len(bad + good))
    chance = rates.chance_of_so_many(*_totals(failing, outcome), *_totals(passing, outcome))
    if chance > rates.ALPHA / (2 ** min(values, 900) - 2):
        text += " (few trials, so this could be chance)"
    return text


def _some(values: set[str]) -> str:
    ordered = sorted(values, key=natural)
    more = f" and {len(ordered) - _MAX_VALUES} more" if len(ordered) > _MAX_VALUES else ""
    return "/".join(ordered[:_MAX_VALUES]) + more


def _independent_axes(stacks: list[Stack]) -> list[str]:
    """tensordict counts as part of torchrl unless it was varied by itself."""
    pairs = {(stack.torchrl, stack.tensordict) for stack in stacks}
    varied = len(pairs) > len(values_of(stacks, "torchrl"))
    return [axis for axis in axes_of(stacks) if axis != "tensordict" or varied]


def _makes_no_difference(
    axis: str, axes: list[str], failing: list[CellResult], good: list[Stack], outcome: str
) -> bool:
    """A failure survived changing only this axis, none ended one or moved its rate, and every
    value that passes also fails."""

    def rest(stack: Stack) -> tuple[str, ...]:
        return tuple(stack.get(other) or "" for other in axes if other != axis)

    alike: dict[tuple[str, ...], list[tuple[int, int]]] = {}
    for cell in failing:
        alike.setdefault(rest(cell.setup.stack), []).append(_totals([cell], outcome))
    pairs = (pair for counts in alike.values() for pair in permutations(set(counts), 2))
    return (
        len(alike) < len(failing)
        and values_of(good, axis) <= values_of((cell.setup.stack for cell in failing), axis)
        and not alike.keys() & {rest(stack) for stack in good}
        and all(rates.chance_of_so_many(*one, *other) > rates.ALPHA for one, other in pairs)
    )


def _deciding_stack(bad: list[Stack], good: list[Stack], axes: list[str]) -> Stack | None:
    """An untried stack that takes one of the tangled axes from the other side."""
    tried = {stack.with_(tensordict=None).forced(False) for stack in bad + good}
    # torchrl first, since it is the usual culprit and the cheapest to swap.
    order = sorted(
        (axis for axis in axes if axis != "tensordict"), key=lambda axis: axis != "torchrl"
    )
    pairs = [
        pair for one in bad[:20] for other in good[:20] for pair in ((one, other), (other, one))
    ]
    for force in (False, True):
        for axis in order:
            for base, donor in pairs:
                values = {**base, "tensordict": None, axis: donor.get(axis)}
                mixed = Stack({name: each for name, each in values.items() if each})
                if mixed not in tried and not catalog.why_impossible(mixed.forced(force)):
                    return mixed.forced(force)
    return None

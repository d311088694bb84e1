"""Case k, which is the same on every stack.

Each choice has dice of its own, seeded by the case's number and the name of what is chosen. So a
new option or op changes only the cases that draw it.
"""

import random
from collections.abc import Mapping
from typing import TypeVar

from rlmatrix_harness.stress.case import Case, valid
from rlmatrix_harness.stress.options import OPTIONS, Options, applicable
from rlmatrix_harness.stress.subjects import SUBJECTS

_Item = TypeVar("_Item")

_FEWEST_CALLS = 2
_MOST_CALLS = 7
_CHANCE_TO_STOP_AT_A_SHUTDOWN = 0.9

# A density multiplies the share of each option, up to a limit. Sparse cases get past known
# failures, and dense ones bring options together.
_DENSITIES = (1, 2, 3)
_LARGEST_SHARE = 0.55
_AT_ONE_DENSITY = ("subject", "fault")  # which keep a case from most checks

# Where the env is the subject, its kinds and its options are all that there is to vary.
_SHARES_FOR_AN_ENV = {"env": 0.75, "transform": 0.4}

# A case that ages takes seconds, so it mostly has what wears out: tensors that processes share.
_SHARE_THAT_AGES = 0.1
_DENSITY_WHEN_AGING = 0.5
_SHARES_WHEN_AGING = {
    "subject": 0.2,
    "collector": 0.85,
    "scheme": 0.8,
    "learner_device": 0.7,
    "policy_device": 0.3,
    "storing_device": 0.3,
    "own_device": 0.2,
    "fault": 0.0,
    "preemptive_threshold": 0.0,
}


def draw(number: int) -> Case:
    """Return the case that has this number."""
    if _dice(number, "ages").random() < _SHARE_THAT_AGES:
        return _draw_aging_case(number)
    density = _dice(number, "density").choice(_DENSITIES)
    shares = {name: _share(name, density) for name in OPTIONS}
    case = valid(_draw_options(number, shares), ())
    call_count = _dice(number, "calls").randint(_FEWEST_CALLS, _MOST_CALLS)
    for position in range(call_count):
        ranked = _rank_ops(number, position, case, ages=False)
        if not ranked:
            break
        has_only_its_shutdown = len(ranked) == 1
        if (
            has_only_its_shutdown
            and _dice(number, position).random() < _CHANCE_TO_STOP_AT_A_SHUTDOWN
        ):
            break
        case = case.with_call(ranked[0])
    return _with_a_batch(_with_its_fault_due(case))  # a batch shows what the last call did


def _draw_aging_case(number: int) -> Case:
    shares = {name: option.share * _DENSITY_WHEN_AGING for name, option in OPTIONS.items()}
    options = _draw_options(number, shares | _SHARES_WHEN_AGING)
    # What has worn out often breaks only when it is freed.
    options["ending"] = _dice(number, "ending").choice(("exit", "global"))
    case = _with_a_batch(valid(options, ()))
    ranked = _rank_ops(number, "aging", case, ages=True)
    return case.with_call(ranked[0])


def _dice(number: int, *names: object) -> random.Random:
    return random.Random(f"{number} {names}")


def _share(name: str, density: int) -> float:
    share = OPTIONS[name].share
    if name in _AT_ONE_DENSITY:
        return share
    return max(share, min(share * density, _LARGEST_SHARE))


def _draw_options(number: int, shares: Mapping[str, float]) -> Options:
    """Give each option that is drawn its first value that goes with the options above it."""
    options: Options = {}
    for name in OPTIONS:
        share = shares[name]
        if options.get("subject") == "env":
            share = _SHARES_FOR_AN_ENV.get(name, share)
        if _dice(number, name).random() >= share:
            continue
        for value in _rank_values(number, name):
            if name in applicable({**options, name: value}):
                options[name] = value
                break
    return options


def _rank_values(number: int, name: str) -> list[object]:
    """Return the values that are not the plain one, in an order drawn by weight."""
    option = OPTIONS[name]
    # A run over a user's env begins with its fitness anyway.
    values = [value for value in option.values[1:] if value != "fitness"]
    weights = {value: option.weights.get(value, 1) for value in values}
    return _shuffle_by_weight(weights, number, name)


def _rank_ops(number: int, position: object, case: Case, *, ages: bool) -> list[str]:
    """Return the ops that may come next, in an order drawn by weight."""
    weights = {
        name: op.weight
        for name, op in SUBJECTS[case.subject].ops.items()
        if op.ages == ages and case.with_call(name) != case
    }
    return _shuffle_by_weight(weights, number, position)


def _shuffle_by_weight(weights: Mapping[_Item, float], number: int, choice: object) -> list[_Item]:
    """Return the items in an order whose first is a choice by weight.

    Each draws a wait whose rate is its weight, with its own dice. The shortest wait comes first.
    """
    waits = {
        item: _dice(number, choice, item).expovariate(weight) for item, weight in weights.items()
    }
    return sorted(waits, key=lambda item: waits[item])


def _with_its_fault_due(case: Case) -> Case:
    """Seed first if the fault waits for a seed that no call gives. Steps and resets come anyway."""
    waits_for_a_seed = case.options.get("fault_step") == "seed"
    if waits_for_a_seed and not {"seed", "static_seed"} & set(case.calls):
        return valid(case.options, ["seed", *case.calls])
    return case


def _with_a_batch(case: Case) -> Case:
    first_op = next(iter(SUBJECTS[case.subject].ops))
    return case.with_call(first_op)

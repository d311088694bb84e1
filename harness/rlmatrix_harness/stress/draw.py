"""Case k, which is the same on every stack.

Each choice has dice of its own, seeded by the case's number and the name of what is chosen. So a
new option or op changes only the cases that draw it.
"""

import random
from collections.abc import Mapping

from rlmatrix_harness.stress.case import Case, valid
from rlmatrix_harness.stress.options import OPTIONS, Option, Options
from rlmatrix_harness.stress.subjects import SUBJECTS

_FEWEST_CALLS, _MOST_CALLS = 2, 7
# Sparse cases get past known failures, and dense ones bring options together.
_DENSITIES, _LARGEST_SHARE = (1, 2, 3), 0.55
_AT_ONE_DENSITY = ("subject", "fault")  # which keep a case from most checks
# A case that ages takes seconds, so it mostly has what wears out: tensors that processes share.
_SHARE_THAT_AGES, _DENSITY_WHEN_AGING = 0.1, 0.5
_SHARES_WHEN_AGING = {
    **{"subject": 0.2, "collector": 0.85, "scheme": 0.8},
    **{"learner_device": 0.7, "policy_device": 0.3, "storing_device": 0.3, "own_device": 0.2},
    **{"fault": 0.0, "preemptive_threshold": 0.0},
}


def _dice(number: int, *names: object) -> random.Random:
    return random.Random(f"{number} {names}")


def _share(name: str, density: int) -> float:
    share = OPTIONS[name].share
    return share if name in _AT_ONE_DENSITY else max(share, min(share * density, _LARGEST_SHARE))


def _to_draw(option: Option) -> list[object]:
    return [value for value in option.values[1:] if value != "fitness"]  # which a run begins with


def _options(number: int, shares: Mapping[str, float]) -> Options:
    return {
        name: max(_to_draw(option), key=lambda value: _dice(number, name, value).random())
        for name, option in OPTIONS.items()
        if _dice(number, name).random() < shares[name]
    }


def _waits(number: int, place: object, case: Case, *, ages: bool) -> dict[str, float]:
    """Draw a wait for each op that may come next. The first to end is a choice by weight."""
    return {
        name: _dice(number, place, name).expovariate(op.weight)
        for name, op in SUBJECTS[case.subject].ops.items()
        if op.ages == ages and valid(case.options, [*case.calls, name]) != case
    }


def _with_call(case: Case, name: str) -> Case:
    return valid(case.options, [*case.calls, name])


def _with_a_batch(case: Case) -> Case:
    return _with_call(case, next(iter(SUBJECTS[case.subject].ops)))


def _aging_case(number: int) -> Case:
    shares = {name: option.share * _DENSITY_WHEN_AGING for name, option in OPTIONS.items()}
    options = _options(number, shares | _SHARES_WHEN_AGING)
    # What has worn out often breaks only when it is freed.
    options["ending"] = _dice(number, "ending").choice(("exit", "global"))
    case = _with_a_batch(valid(options, ()))
    waits = _waits(number, "aging", case, ages=True)
    return _with_call(case, min(waits, key=waits.__getitem__))


def draw(number: int) -> Case:
    if _dice(number, "ages").random() < _SHARE_THAT_AGES:
        return _aging_case(number)
    density = _dice(number, "density").choice(_DENSITIES)
    case = valid(_options(number, {name: _share(name, density) for name in OPTIONS}), ())
    for place in range(_dice(number, "calls").randint(_FEWEST_CALLS, _MOST_CALLS)):
        waits = _waits(number, place, case, ages=False)
        if not waits or (len(waits) == 1 and _dice(number, place).random() < 0.9):
            break  # only its shutdown is left
        case = _with_call(case, min(waits, key=waits.__getitem__))
    return _with_a_batch(case)  # so that what the last call did is seen

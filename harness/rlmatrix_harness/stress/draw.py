"""Case k, which is the same on every stack.

Each choice has dice of its own, seeded by the case's number and the name of what is chosen. So a
new option or op changes only the cases that draw it.
"""

import random

from rlmatrix_harness.stress.case import Case, valid
from rlmatrix_harness.stress.options import OPTIONS
from rlmatrix_harness.stress.subjects import SUBJECTS

_FEWEST_CALLS, _MOST_CALLS = 2, 7
# Sparse cases get past known failures, and dense ones bring options together.
_DENSITIES, _LARGEST_SHARE = (1, 2, 3), 0.55
_AT_ONE_DENSITY = ("subject", "fault")  # which keep a case from most checks


def _dice(number: int, *names: object) -> random.Random:
    return random.Random(f"{number} {names}")


def _share(name: str, density: int) -> float:
    share = OPTIONS[name].share
    return share if name in _AT_ONE_DENSITY else max(share, min(share * density, _LARGEST_SHARE))


def draw(number: int) -> Case:
    density = _dice(number, "density").choice(_DENSITIES)
    options = {
        name: max(option.values[1:], key=lambda value: _dice(number, name, value).random())
        for name, option in OPTIONS.items()
        if _dice(number, name).random() < _share(name, density)
    }
    case = valid(options, ())
    ops = SUBJECTS[case.subject].ops
    for place in range(_dice(number, "calls").randint(_FEWEST_CALLS, _MOST_CALLS)):
        # The first of exponential waits to end is a choice by weight.
        waits = {
            name: _dice(number, place, name).expovariate(op.weight)
            for name, op in ops.items()
            if valid(case.options, [*case.calls, name]) != case
        }
        if not waits or (len(waits) == 1 and _dice(number, place).random() < 0.9):
            break  # only its shutdown is left
        case = valid(case.options, [*case.calls, min(waits, key=waits.__getitem__)])
    # So that what the last call did is seen.
    return valid(case.options, [*case.calls, next(iter(ops))])

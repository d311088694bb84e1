"""Case k, which is the same on every stack.

Each choice has dice of its own, seeded by the case's number and the name of what is chosen. So a
new option or op changes only the cases that draw it.
"""

import random

from rlmatrix_harness.stress.case import Case, valid
from rlmatrix_harness.stress.options import OPTIONS, applicable
from rlmatrix_harness.stress.subjects import SUBJECTS

_FEWEST_CALLS, _MOST_CALLS = 2, 7


def _dice(number: int, *names: object) -> random.Random:
    return random.Random(f"{number} {names}")


def draw(number: int) -> Case:
    options = {
        name: max(option.values[1:], key=lambda value: _dice(number, name, value).random())
        for name, option in OPTIONS.items()
        if _dice(number, name).random() < option.share
    }
    case = valid(applicable(options), ())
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

"""What `--vary` concludes from the trials of each variation."""

import pytest

from rlmatrix.results.variations import Experiment
from support.made_up import cells, pool, setup

CRASH = "SIGSEGV in libcuda.so.1 <- env._step"


def cell(passes, failures, signature=CRASH):
    (made,) = cells(pool(setup(), passes, failures, "segfault", signature=signature))
    return made


@pytest.mark.parametrize(
    ("varied", "effect"),
    [
        (cell(10, 0), "STOPS IT"),
        (cell(9, 1), "LOWERS THE RATE"),
        (cell(1, 0), "not seen, but too few trials to tell"),
        (cell(0, 10), "still fails"),
        (cell(0, 10, "SIGSEGV in libcuda.so.1 <- env._reset"), "still fails"),
        (cell(0, 10, "SIGABRT in libc.so.6"), "fails in another way: SIGABRT in libc.so.6"),
        ("needs a GPU", "not tried: needs a GPU"),
    ],
)
def test_the_effect_of_a_variation(varied, effect):
    assert Experiment(cell(0, 10), {"one": varied}).effect_of("one") == effect

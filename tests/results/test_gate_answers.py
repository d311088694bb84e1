"""The gate's three answers, on made-up results."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlmatrix.model.stack import Stack
from rlmatrix.model.trial import LaterFailure, Pool, now
from rlmatrix.results.cells import CellResult
from rlmatrix.results.gate import Answer, Results, judge
from support.made_up import cells, pool, selected, setup, skipped, trial

OK, WORSE, UNSURE = Answer.NO_WORSE, Answer.WORSE, Answer.CANNOT_TELL
CELL, OTHER = setup(), setup(scenario="other")
UNLOCKED = replace(CELL, stack=CELL.stack.with_(tensordict=None), lock=None)
UNBUILT_PATCH = replace(CELL, stack=Stack.of("2.3.1", "cu121", "../rl", None, "3.11"), lock=None)
NEW_DRIVER = setup(driver="560.1", driver_version="560.1", row="560")


def answer(old, new):
    """Beside a cell that passes on both sides."""
    return judge(selected(pool(OTHER, 3), *new), selected(pool(OTHER, 3), *old)).answer


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (pool(CELL, 3), skipped(CELL, obstacle="broken"), WORSE),
        (pool(CELL, 3), skipped(UNLOCKED, obstacle="broken"), WORSE),
        (pool(CELL, 3), skipped(UNBUILT_PATCH, obstacle="broken"), WORSE),
        (pool(CELL, 3), skipped(CELL, obstacle="trouble"), UNSURE),
        (pool(CELL, 3), skipped(CELL, obstacle="unsupported"), UNSURE),
        (pool(CELL, 3), skipped(CELL, obstacle="elsewhere"), OK),
        (pool(CELL, 0, 3), skipped(CELL, obstacle="broken"), UNSURE),
        (skipped(CELL, obstacle="broken"), skipped(CELL, obstacle="broken"), OK),
        (skipped(CELL, obstacle="trouble"), skipped(CELL, obstacle="trouble"), UNSURE),
        (skipped(CELL, obstacle="unsupported"), skipped(CELL, obstacle="unsupported"), OK),
        (pool(CELL, 3), pool(setup(engine="venv"), 3), OK),
        (pool(CELL, 3), pool(setup(engine="venv"), 0, 3), WORSE),
        (pool(CELL, 1), pool(CELL, 0, 1), UNSURE),
        (pool(CELL, 3), pool(setup(torchrl="0.5.0"), 0, 3), OK),
        (pool(CELL, 3), pool(NEW_DRIVER, 0, 3), OK),
        (pool(CELL, 3), pool(setup(scenario="renamed"), 0, 3), UNSURE),
        (pool(CELL, 3), pool(setup(scenario="renamed", torchrl="0.4.0+gabc"), 0, 3), UNSURE),
        (pool(CELL, 3), pool(setup(scenario="renamed"), 3), OK),
        (pool(CELL, 2, 1), pool(CELL, 1, 2), OK),
        (pool(CELL, 2, 1), pool(CELL, 0, 3), UNSURE),
    ],
)
def test_the_answer_for_one_cell(old, new, expected):
    assert answer([old], [new]) is expected


@pytest.mark.parametrize("count", [1, 2, 50])
def test_however_many_cells_break_each_is_confirmed(count):
    setups = [setup(scenario=f"s{number}") for number in range(count)]
    old, new = [pool(each, 3) for each in setups], [pool(each, 0, 3) for each in setups]
    changes = judge(selected(*new), selected(*old)).changes
    assert [change.is_regression for change in changes] == [True] * count


def test_a_cell_that_only_the_baseline_has_is_fine_only_if_it_was_not_selected():
    baseline = selected(pool(CELL, 3), pool(OTHER, 3))
    assert judge(selected(pool(CELL, 3)), baseline).answer is OK
    assert judge(Results(cells(pool(CELL, 3))), baseline).answer is UNSURE


def test_published_results_are_no_worse_than_themselves():
    published = Results(cells(pool(CELL, 3), skipped(OTHER, obstacle="trouble")))
    assert judge(published, published).answer is OK


def suite(tests, obstacles=None, **changes):
    failures = [
        LaterFailure(outcome, f"Oops <- {name}")
        for name, outcome in tests.items()
        if outcome == "error"
    ]
    fields = {"tests": tests, "test_obstacles": obstacles}
    if failures:
        fields |= {"signature": failures[0].signature, "later": tuple(failures[1:])}
    trials = [trial("error" if failures else "pass", **fields) for _ in range(3)]
    return Pool(setup(**changes), trials, now())


A, B, FILE = "a.py::test_a", "b.py::test_b", "b.py"


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (suite({A: "pass"}), OK),
        (suite({A: "pass", B: "skipped"}), OK),
        (suite({A: "pass", B: "not-run"}, {B: "unsupported"}), UNSURE),
        (suite({A: "pass", B: "environment"}, {B: "trouble"}), UNSURE),
        (suite({A: "pass", B: "environment"}, {B: "broken"}), WORSE),
        (suite({A: "pass", FILE: "error"}), WORSE),
        (suite({A: "pass", FILE: "environment"}, {FILE: "broken"}), WORSE),
        (suite({A: "pass", B: "error"}, expect="error"), WORSE),
        (pool(setup(expect="error"), 0, 3, "error"), WORSE),
    ],
)
def test_the_answer_for_a_suite_whose_tests_all_passed(new, expected):
    assert answer([suite({A: "pass", B: "pass"})], [new]) is expected


def test_a_finding_in_cases_that_the_baseline_lacks_is_not_passed():
    def cases(*outcomes):
        return Pool(CELL, [trial(e, seed=n, case={"n": n}) for n, e in enumerate(outcomes)], now())

    assert answer([cases("pass")], [cases("pass", "hang")]) is UNSURE
    assert answer([cases("pass", "pass")], [cases("pass", "hang")]) is WORSE


KINDS = st.sampled_from(["segfault", "hang"])
OUTCOMES = st.lists(st.just("pass") | KINDS, min_size=1, max_size=8)
SIDES = st.lists(st.tuples(OUTCOMES, OUTCOMES), min_size=1, max_size=4)


def as_results(all_outcomes):
    def record(outcome):
        is_lost = outcome in ("trouble", "unsupported", "broken")
        return trial("not-run", reason=outcome, obstacle=outcome) if is_lost else trial(outcome)

    return Results(
        [
            CellResult(setup(scenario=f"s{number}"), [record(each) for each in outcomes])
            for number, outcomes in enumerate(all_outcomes)
            if outcomes
        ]
    )


def answers_before_and_after(sides, data, edit):
    baseline, new = as_results([old for old, _ in sides]), [list(new) for _, new in sides]
    before = judge(as_results(new), baseline).answer
    edit(data.draw(st.sampled_from(new)))
    return before, judge(as_results(new), baseline).answer


@settings(max_examples=1000)
@given(SIDES, KINDS, st.booleans(), st.data())
def test_adding_a_failure_never_makes_the_gate_pass(sides, kind, replaces_a_pass, data):
    def add_failure(outcomes):
        if replaces_a_pass and "pass" in outcomes:
            outcomes.remove("pass")
        outcomes.append(kind)

    before, after = answers_before_and_after(sides, data, add_failure)
    assert before is OK or after is not OK


@settings(max_examples=1000)
@given(SIDES, st.sampled_from(["trouble", "unsupported", "broken", "the cell"]), st.data())
def test_removing_evidence_never_lets_the_gate_pass(sides, loss, data):
    def lose(outcomes):
        if loss == "the cell":
            outcomes.clear()
        else:
            outcomes[data.draw(st.integers(0, len(outcomes) - 1))] = loss

    _, after = answers_before_and_after(sides, data, lose)
    assert after is not OK

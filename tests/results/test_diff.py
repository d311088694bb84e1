import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from rlmatrix.model.trial import LaterFailure
from rlmatrix.report import formats
from rlmatrix.results import store
from rlmatrix.results.cells import CellResult
from rlmatrix.results.changes import compare
from rlmatrix.results.gate import Answer, Results, judge
from rlmatrix.run.settle import settle
from support.made_up import cells, pool, selected, setup, skipped, trial

CRASH = (LaterFailure("segfault", "SIGSEGV in libc.so.6"),)


@pytest.mark.parametrize(
    ("old", "new", "kind", "status"),
    [
        (pool(setup(), 3), pool(setup(), 0, 3), "newly failing", "regression"),
        (pool(setup(), 3), pool(setup(), 2, 1), "newly failing", "suspect"),
        (pool(setup(), 18, 2), pool(setup(), 5, 15), "changed in rate", "regression"),
        (pool(setup(), 5, 15), pool(setup(), 18, 2), "changed in rate", None),
        (pool(setup(), 0, 3), pool(setup(), 3), "fixed", None),
        (pool(setup(), 0, 3), pool(setup(), 0, 3, "hang"), "failing differently", "regression"),
        (
            pool(setup(), 0, 3),
            pool(setup(), 0, 3, later=CRASH),
            "failing differently",
            "regression",
        ),
        (pool(setup(), 0, 3, later=CRASH), pool(setup(), 0, 3), "unchanged", None),
        (
            pool(setup(), 0, 3),
            pool(setup(torchrl="0.5.0+gabc"), 0, 3, signature="gpu-oom <- renamed"),
            "failing differently",
            None,
        ),
        (
            pool(setup(), 10, 10),
            pool(setup(), 0, 20, "segfault"),
            "failing differently",
            "regression",
        ),
        (pool(setup(), 3), pool(setup(torchrl="0.5.0+gabc"), 0, 3), "newly failing", "regression"),
        (
            pool(setup(torchrl="0.5.0+gdef"), 3),
            pool(setup(torchrl="0.5.0+gabc"), 0, 3),
            "newly failing",
            "regression",
        ),
        (pool(setup(), 3), skipped(setup()), "no longer covered", "lost"),
        (skipped(setup()), pool(setup(), 0, 3), "newly covered", None),
        (pool(setup(), 0, 3), pool(setup(lock="new"), 0, 5), "unchanged", None),
        (pool(setup(), 3), pool(setup(expect="gpu-oom"), 0, 3), "unchanged", None),
        (
            pool(setup(), 0, 3),
            pool(setup(expect="gpu-oom"), 0, 3, "hang"),
            "failing differently",
            "regression",
        ),
    ],
)
def test_each_kind_of_change_and_its_exit_status(cli, tmp_path, old, new, kind, status):
    for name, each in (("old", old), ("new", new)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.json").write_text(store.to_text([each]))
    exit_status = {None: 0, "regression": 1, "suspect": 3, "lost": 3}[status]
    (change,) = json.loads(cli("diff", "old", "new", "--format=json", status=exit_status).out)[
        "changes"
    ]
    assert (change["change"], change["suspect"]) == (kind, status == "suspect")
    said = {"no longer covered": "could not run", "newly covered": "no baseline"}.get(kind, kind)
    assert said in cli("diff", "old", "new", status=exit_status).out


def test_a_rise_in_contexts_is_reported_even_across_a_tensordict_update():
    moved = replace(setup(), stack=setup().stack.with_(tensordict="0.4.1"))
    (change,) = compare(
        cells(pool(setup(), 3, cuda_contexts=0)), cells(pool(moved, 3, cuda_contexts=2))
    )
    assert (change.more_contexts, change.is_regression) == ((0, 2), False)


def test_simulated_and_real_cells_are_never_compared():
    changes = compare(cells(pool(setup(), 3)), cells(pool(setup(simulated=True), 0, 9)))
    assert [change.kind for change in changes] == ["no longer covered", "newly covered"]


SETUPS = [setup(scenario=f"s{number}") for number in range(130)]
PASS, FAIL = trial(), trial("segfault")
COMPARISONS = 200


def settled(dice, old_rates, new_rates, baseline_trials=3):
    """A baseline, and a new run of 3 trials a cell that `run --baseline` then settles."""

    def draw(rate, count):
        return [FAIL if dice.random() < rate else PASS for _ in range(count)]

    setups = SETUPS[: len(old_rates)]
    baseline = [
        CellResult(each, draw(rate, baseline_trials))
        for each, rate in zip(setups, old_rates, strict=True)
    ]
    rates = {each.cell: rate for each, rate in zip(setups, new_rates, strict=True)}
    new = {each.cell: CellResult(each, draw(rates[each.cell], 3)) for each in setups}

    def top_up(goals):
        for key, goal in goals.items():
            new[key] = CellResult(
                new[key].setup, new[key].records + draw(rates[key], goal - len(new[key].records))
            )

    settle(baseline, lambda: list(new.values()), top_up)
    return judge(Results(list(new.values())), Results(baseline))


@pytest.fixture
def _quiet(monkeypatch):
    monkeypatch.setattr("rlmatrix.system.progress.say", lambda _message: None)


@pytest.mark.usefixtures("_quiet")
@pytest.mark.parametrize(
    ("flaky", "rate", "trials"),
    [(1, 0.2, 3), (1, 0.5, 3), (5, 0.2, 3), (5, 0.2, 20), (130, 0.2, 3), (130, 0.9, 3)],
)
@pytest.mark.extended
def test_flaky_cells_compared_with_themselves_rarely_raise_an_alarm(flaky, rate, trials):
    dice = random.Random(7)
    rates = [rate] * flaky + [0] * (len(SETUPS) - flaky)
    answers = Counter(settled(dice, rates, rates, trials).answer for _ in range(COMPARISONS))
    print(f"{flaky} flaky at {rate}, {trials} trials: {dict(answers)}")
    assert answers[Answer.WORSE] <= 0.05 * COMPARISONS


@pytest.mark.usefixtures("_quiet")
def test_one_cell_going_from_never_to_always_is_caught_among_flaky_ones():
    dice = random.Random(8)
    others = [dice.random() for _ in SETUPS[1:]]
    caught = 0
    for _ in range(COMPARISONS):
        changes = settled(dice, [0, *others], [1, *others]).changes
        caught += any(change.is_regression and change.setup == SETUPS[0] for change in changes)
    print(f"caught in {caught} of {COMPARISONS}")
    assert caught == COMPARISONS


@pytest.mark.parametrize(
    ("axis", "asked", "old", "new"),
    [
        ("torch", "nightly", "2.17.0.dev20260102", "2.17.0.dev20260103"),
        ("numpy", ">=2", "2.1.0", "2.2.6"),
    ],
)
def test_what_an_upgrade_moved_is_compared_with_what_it_was(axis, asked, old, new):
    def at(version):
        stack = setup().stack.with_(**{axis: version})
        return replace(setup(), stack=stack, asked_as=stack.with_(**{axis: asked}, tensordict=None))

    judgement = judge(selected(pool(at(new), 0, 3)), selected(pool(at(old), 3)))
    assert judgement.answer is Answer.WORSE
    assert f"against {axis} {old}" in formats.render_comparison(judgement, "markdown")

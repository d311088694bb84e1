"""Segfaults, OOM and child CUDA in `stress`, on the fake host."""

import json
from pathlib import Path

import pytest

from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.plan import bugs
from rlmatrix_harness.stress import emit
from rlmatrix_harness.stress.case import from_words
from rlmatrix_harness.stress.failures import failures_in
from support.model_collector import ModelRunner, evidence_with

OVERFLOW = ("SIGSEGV stack overflow in Chain::~Chain", "calls=age_update")


@pytest.fixture
def stress(cli, fake):
    def run(*known, more=(), **options):
        fake.collectors = ModelRunner([*known], **options)
        fake.said = cli("run", "--scenario=stress", *more).out
        return json.loads(cli("report", "--format=json").out)["cells"][-1]

    return run


def test_an_overflow_of_the_lowered_stack_is_confirmed_with_the_usual_one(fake, stress):
    (failure,) = stress(OVERFLOW, rounds_to_overflow=(200, 15_000))["failures"]
    assert (failure["outcome"], failure["signature"]) == ("segfault", " <- ".join(OVERFLOW))
    rounds = json.loads(failure["script"].removeprefix("raise SystemExit(")[:-2])[-1]
    assert 15_000 < rounds < 25_000 and f"{rounds:,} rounds" in failure["lines"][-1]
    (draft,) = Path("results/local/new-bugs").iterdir()
    assert f'rounds: {{"2.3.1": {rounds}}}' in draft.read_text()


def test_one_that_the_usual_stack_survives_is_only_a_note(stress):
    cell = stress(OVERFLOW, rounds_to_overflow=(200, 10**6))
    assert cell["failures"] == [] and "seen only with a lowered stack" in cell["reasons"][0]


def test_it_is_confirmed_once_for_each_torch(fake, stress):
    stress(OVERFLOW)
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1, python: 3.10}")
    assert stress(OVERFLOW)["failures"] and fake.collectors.scripts == []
    Path("matrix.yaml").write_text("axes: {torch: 2.4.1}")
    assert stress(OVERFLOW)["failures"] and len(fake.collectors.scripts) == 1


@pytest.mark.parametrize(("torch", "scripts"), [("2.3.1", 0), ("2.7.1", 1)])
def test_a_record_stands_for_that_on_its_own_torch(fake, stress, known_bugs, torch, scripts):
    case = KnownCase(OVERFLOW[1], OVERFLOW[0], "5/5", rounds={torch: 20_000})
    known_bugs.append(Bug("chain", "A title", "segfault", (case,), "A cause", "None"))
    assert stress(OVERFLOW, more=["--trials=1"])["failures"][0]["bug"] == "chain"
    assert len(fake.collectors.scripts) == scripts and "✗ chain" in fake.said


def test_only_the_search_and_a_trial_script_lower_the_stack():
    case = from_words(OVERFLOW[1])
    assert "lower_stack()" in emit.watched(case, {})
    script = emit.script(case, OVERFLOW[0], "stock", {}, rounds=20_000)
    assert "lower_stack" not in script and "range(20000)" in script


@pytest.mark.parametrize(
    ("symptom", "signature"),
    [("stray_context", "stray context"), ("gpu_memory_grows", "GPU memory grows")],
)
def test_what_wastes_the_gpu_is_a_leak_in_the_oom_column(fake, stress, symptom, signature):
    (failure,) = stress((symptom, lambda case: symptom in emit.checks_for(case)))["failures"][:1]
    assert failure["outcome"] == "leak" and failure["signature"].startswith(signature)
    header, _, row = fake.said.splitlines()[2:5]
    assert row[header.index("OOM") :].startswith("✗")


def test_a_hang_at_exit_comes_after_the_checks_and_hides_none():
    evidence = evidence_with(["hang"])
    evidence["stopped"]["phase"], evidence["facts"] = (
        "interpreter exit",
        {"violations": {"wrong_reset": ""}},
    )
    found = [(failure.symptom, failure.hides_others) for failure in failures_in(evidence)]
    assert found == [("wrong_reset", False), ("hang at exit", False)]


@pytest.mark.parametrize(("ending", "shuts_down"), [("global", True), ("open_global", False)])
def test_a_case_with_an_ending_goes_through_the_interpreters_exit(ending, shuts_down):
    script = emit.script(from_words(f"collector=sync, ending={ending}"), "SIGSEGV", "stock", {})
    assert "os._exit" not in script and "global collector" in script
    assert ("collector.shutdown()" in script) == shuts_down


def test_cases_get_two_simulated_cards_and_the_real_ones_that_there_are(cli, fake):
    cli("run", "--scenario=stress", "--trials=1")
    assert fake.requests[-1].env["RLMATRIX_SIM_GPUS"] == "2"
    fake.driver = "550.90.07"
    cli("run", "--scenario=stress", "--trials=1")
    assert len(fake.requests[-1].gpus) == 1


def test_a_wsl2_row_is_a_platform_of_its_own(cli, fake):
    rows = "[simulated, {driver: simulated, name: wsl2, platform: wsl2, ipc: zeros}]"
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\ndrivers: {rows}")
    cli("run", "job.py", "--trials=1")
    cells = json.loads(cli("report", "--format=json").out)["cells"]
    assert [cell["platform"] for cell in cells] == ["linux", "wsl2"]
    assert [request.env.get("RLMATRIX_SIM_PLATFORM") for request in fake.requests] == [None, "wsl2"]
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1}\ndrivers: [{driver: 550, platform: wsl2}]")
    assert "only a simulated" in cli("plan", status=2).err


def test_each_bug_of_the_three_columns_says_which_axis_it_follows_and_an_oom_its_cost():
    for bug in (bug for bug in bugs.known() if bug.column != "other"):
        assert bug.follows and (bug.cost or bug.column != "OOM"), bug.id

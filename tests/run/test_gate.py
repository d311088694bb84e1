"""`--fail-on`, and the steps of the GitHub Action, on a fake host."""

import shutil
from pathlib import Path

import pytest

from rlmatrix.cli import action
from rlmatrix.model.errors import BadInput, Unavailable
from rlmatrix.results.folders import cells_in

BROKEN = "raise KeyError"


def test_a_failure_fails_the_run_only_when_asked_and_not_expected(cli, fake):
    cli("run", "job.py", "--fail-on=failure")
    Path("job.py").write_text(BROKEN)
    cli("run", "job.py")
    assert "1 finding" in cli("run", "job.py", "--fail-on=failure", status=1).out
    Path("matrix.yaml").write_text(
        "axes: {torch: 2.3.1}\nscenarios: {a: {script: job.py, expect: error}}"
    )
    cli("run", "--fail-on=failure")


def test_an_earlier_failure_counts_only_for_a_run_that_resumes_it(cli, fake):
    Path("job.py").write_text("assert not request.keep_as")
    cli("run", "job.py", "--keep-failed")
    cli("run", "job.py", "--fail-on=failure")
    cli("run", "job.py", "--fail-on=failure", "--resume", status=1)


def test_a_run_without_a_verdict_does_not_pass_the_gate(cli, fake):
    def refuse(_):
        raise Unavailable("no container")

    fake.before_trial = refuse
    cli("run", "job.py", "--fail-on=failure", status=3)


@pytest.mark.parametrize(("known", "trials"), [("", 3), ("raise ValueError", 3), ("", 1)])
def test_one_break_among_many_cells_fails_against_few_trials(cli, fake, known, trials):
    others = f"rest: {{script: rest.py, env: {{N: {[*range(40)]}}}}}"
    scenarios = f"scenarios: {{job: {{script: job.py}}, {others}}}"
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\n{scenarios}")
    Path("rest.py").write_text("")
    Path("job.py").write_text(known)
    cli("run", "--out=old", f"--trials={trials}")
    assert {len(cell.trials) for cell in cells_in(Path("old"))} == {trials}
    assert "No change" in cli("run", "--baseline=old", "--fail-on=regression").out
    assert "no trial was run" in cli("run", "--baseline=old", "--resume").err
    Path("job.py").write_text(BROKEN)
    assert "⚠ 1 " in cli("run", "--baseline=old", "--fail-on=regression", status=1).out
    cli("diff", "old", "results/local", status=1)


def test_a_regression_needs_a_baseline(cli, fake):
    assert "needs --baseline" in cli("run", "--fail-on=regression", status=2).err


@pytest.fixture
def step(cli, fake, monkeypatch, tmp_path):
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path / "temp"))

    def run(function, *more, status=0, **inputs):
        defaults = {"args": "job.py", "baseline": "results", "fail_on": "regression", "key": "k"}
        for name, value in {**defaults, "results": "", **inputs}.items():
            monkeypatch.setenv(f"INPUT_{name.upper()}", value)
        return cli(*function(), *more, status=status).out

    return run


def test_the_action_gates_and_comments_against_the_base_branch(cli, step):
    cli("run", "job.py", "--publish", "--out=first")
    shutil.copytree("results", "temp/rlmatrix-base/results")
    step(action.judge)
    assert step(action.comment, "--dry-run").startswith("✓ No change")
    Path("job.py").write_text(BROKEN)
    step(action.judge, status=1)
    assert step(action.comment, "--dry-run").startswith("⚠ 1 newly failing · simulated GPU")
    step(action.judge, results="results/local", status=1)
    step(action.judge, fail_on="never")


def test_the_action_judges_finished_results_without_a_baseline(cli, fake, step):
    def refuse(_):
        raise Unavailable("no container")

    cli("run", "job.py", "--out=good")
    step(action.judge, results="good")
    Path("job.py").write_text(BROKEN)
    cli("run", "job.py", "--out=bad")
    step(action.judge, results="bad", fail_on="failure", status=1)
    fake.before_trial = refuse
    cli("run", "job.py", "--out=none", status=3)
    step(action.judge, results="none", status=3)


def test_the_action_without_a_baseline_counts_any_failure(step):
    Path("job.py").write_text(BROKEN)
    assert "::notice::" in step(action.judge, status=1)
    assert step(action.comment, "--dry-run").startswith("1 finding")


def test_the_actions_arguments_meet_no_shell(step):
    Path("$(touch made).py").write_text("")
    step(action.judge, args="'$(touch made).py' --trials 1")
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("inputs", "cause"), [({"fail_on": "always"}, "choose from"), ({"args": "'"}, "quotation")]
)
def test_a_bad_input_of_the_action_is_named(step, inputs, cause):
    with pytest.raises(BadInput, match=cause):
        step(action.judge, **inputs)


def test_a_scripts_arguments_in_the_action_are_only_its_own(step, fake):
    step(action.judge, args="job.py --out elsewhere -- --steps 10")
    assert fake.requests[0].arguments[1:] == ["--steps", "10"] and cells_in(Path("results/local"))


def test_the_report_after_publishing_has_what_the_run_counted(cli, fake):
    cli("run", "job.py", "--publish", "--out=first")
    said = cli("run", "job.py", "--publish", "--resume").out
    assert "report --all results/local results" in said and "3 trials" in cli("report").out


def matrix(scenarios):
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nscenarios: {{{scenarios}}}")


GATE = ("run", "--baseline=results", "--fail-on=regression")


@pytest.mark.parametrize("trials", [1, 3])
def test_two_broken_cells_fail_the_gate_as_one_does(cli, fake, trials):
    matrix("a: {script: job.py}, b: {script: job.py}")
    cli("run", "--publish", "--out=first", f"--trials={trials}")
    Path("job.py").write_text(BROKEN)
    cli("run", "--out=plain", f"--trials={trials}")
    cli("diff", "results", "plain", status=1 if trials == 3 else 3)
    cli(*GATE, f"--trials={trials}", status=1)


def test_tests_that_all_break_fail_the_gate_with_one_trial(cli, fake):
    matrix("suite: {pytest: [job.py], trials: 1}")
    fake.suite = lambda _: {f"job.py::test_{n}": "pass" for n in range(4)}
    cli("run", "--publish", "--out=first")
    fake.suite = lambda _: {f"job.py::test_{n}": "failed" for n in range(4)}
    cli(*GATE, status=1)


def test_expect_on_a_suite_covers_only_the_tests_that_failed_before(cli, fake):
    matrix("suite: {pytest: [job.py], expect: error}")
    fake.suite = lambda _: {"job.py::known": "failed", "job.py::other": "pass"}
    cli("run", "--publish", "--out=first")
    cli(*GATE)
    fake.suite = lambda _: {"job.py::known": "failed", "job.py::other": "failed"}
    assert "job.py::other" in cli(*GATE, status=1).err


def test_tests_that_are_gone_or_skipped_are_named(cli, fake):
    matrix("suite: {pytest: [job.py]}")
    fake.suite = lambda _: dict.fromkeys(["job.py::kept", "job.py::gone", "job.py::off"], "pass")
    cli("run", "--publish", "--out=first")
    fake.suite = lambda _: {"job.py::kept": "pass", "job.py::off": "skipped"}
    for report in (cli(*GATE).out, cli("comment", "--baseline=results", "--dry-run").out):
        assert "job.py::gone" in report and "job.py::off" in report and "✓ No change" not in report


def test_a_baseline_of_another_engine_is_compared(cli, fake):
    cli("run", "job.py", "--publish", "--out=first")
    (stored,) = Path("results").glob("*.json")
    stored.write_text(stored.read_text().replace('"engine": "docker"', '"engine": "venv"'))
    Path("job.py").write_text(BROKEN)
    cli(*GATE, "job.py", status=1)


@pytest.mark.parametrize("has_another_file", [True, False])
def test_a_baseline_with_conflict_markers_cannot_tell(cli, fake, has_another_file):
    cli("run", "job.py", "--publish", "--out=first")
    (stored,) = Path("results").glob("*.json")
    if has_another_file:
        other = stored.read_text().replace('"driver": "simulated"', '"driver": "other"')
        Path("results/other_linux.json").write_text(other)
    stored.write_text(f"<<<<<<< HEAD\n{stored.read_text()}")
    assert stored.name in cli(*GATE, "job.py", status=3).err


def test_the_users_own_json_in_the_baseline_is_no_damage(cli, fake):
    cli("run", "job.py", "--publish", "--out=first")
    Path("results/rewards.json").write_text('{"reward": 3}')
    cli(*GATE, "job.py")


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text('{"format": 1, "po')])
def test_losing_the_file_of_a_failing_trial_does_not_pass_the_gate(cli, fake, lose):
    matrix("a: {script: job.py}, b: {script: b.py}")
    Path("b.py").write_text("")
    cli("run", "--publish", "--out=first")
    Path("b.py").write_text(BROKEN)
    cli("run", "--out=new")
    for path in Path("new/trials").iterdir():
        if "KeyError" in path.read_text():
            lose(path)
    cli("report", "new", "--fail-on=failure", status=3)
    cli("diff", "results", "new", status=3)


def test_results_without_a_verdict_pass_no_gate_until_a_run_makes_up_for_them(cli, fake):
    def refuse(_):
        raise Unavailable("no container")

    cli("run", "job.py", "--publish", "--out=first")
    fake.before_trial = refuse
    cli("run", "job.py", status=3)
    assert "no container" in cli("report", "--fail-on=failure", status=3).err
    assert "Next: " in cli("diff", "results", "results/local", status=3).err
    fake.before_trial = lambda _: None
    cli("run", "job.py", "--resume")
    cli("report", "--fail-on=failure")
    cli("diff", "results", "results/local")


def test_an_interrupted_run_passes_no_gate_until_it_is_finished(cli, fake):
    def interrupt(_):
        if len(fake.requests) == 3:
            raise KeyboardInterrupt

    matrix("a: {script: job.py}, b: {script: job.py}")
    fake.before_trial = interrupt
    cli("run", status=130)
    assert "did not finish" in cli("report", "--fail-on=failure", status=3).err
    fake.before_trial = lambda _: None
    cli("run", "--resume")
    cli("report", "--fail-on=failure")


def test_the_gate_reuses_trials_only_with_resume(cli, fake):
    Path("job.py").write_text("import pathlib; assert not pathlib.Path('switch').exists()")
    cli("run", "job.py", "--publish")
    Path("switch").touch()
    cli(*GATE, "job.py", "--resume")
    cli(*GATE, "job.py", status=1)


def test_the_gate_judges_only_the_cells_that_are_selected(cli, fake):
    matrix("a: {script: job.py}, b: {script: b.py}")
    Path("b.py").write_text("")
    cli("run", "--publish")
    Path("b.py").write_text(BROKEN)
    assert "1 unchanged" in cli(*GATE, "--scenario=a").out
    cli("run", "--scenario=b")
    matrix("a: {script: job.py}")
    cli(*GATE)


def test_another_drivers_row_is_outside_the_question(cli, fake):
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1}\ndrivers: [simulated, 550]")
    fake.driver = "550.90"
    cli("run", "job.py", "--publish", "--out=first")
    fake.driver = None
    cli("run", "job.py", "--publish", "--out=second")
    cli(*GATE, "job.py")
    cli("diff", "results", "results/local")


def test_a_cell_that_the_budget_left_out_is_not_passed(cli, fake):
    matrix("a: {script: job.py}, b: {script: job.py}, c: {script: job.py}")
    cli("run", "--publish")
    assert "budget" in cli(*GATE, "--budget=1s", status=3).err


def test_a_missing_shard_is_not_passed(cli, fake):
    Path("matrix.yaml").write_text("axes: {torch: [2.3.1, 2.4.1]}")
    cli("run", "job.py", "--shard=1/2", "--out=first", "--fail-on=failure")
    assert "shard 2/2 is missing" in cli("report", "first", "--fail-on=failure", status=3).err
    cli("run", "job.py", "--shard=2/2", "--out=second")
    cli("report", "first", "second", "--fail-on=failure")


def test_a_baseline_of_another_platform_passes_no_failure(cli, fake):
    cli("run", "job.py", "--publish", "--out=first")
    published = Path("results/simulated_linux.json")
    published.write_text(published.read_text().replace('"linux"', '"wsl2"'))
    Path("job.py").write_text(BROKEN)
    cli("run", "job.py", "--baseline=results", "--fail-on=regression", status=3)


@pytest.mark.parametrize("text", ["[1]", '{"format": "csv"}'])
def test_the_users_own_json_among_the_results_is_ignored(cli, fake, text):
    cli("run", "job.py", "--publish", "--out=first")
    Path("results/episodes.json").write_text(text)
    assert "no worse" in cli("report", "results", "--fail-on=failure").err

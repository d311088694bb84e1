"""A patch against a baseline, and a bug by its name, on the fake host."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.run import locking
from support.model_collector import ModelRunner

RAISES = ("KeyError in rollout", "split_trajs")
BEHIND_IT = ("wrong_split", "split_trajs")
IDS = ("wrong_traj_ids", "reset_at_each_iter")


@pytest.fixture
def records(known_bugs):
    for name, outcome, (symptom, words) in [
        ("raises", "error", RAISES),
        ("ids", "wrong-data", IDS),
    ]:
        case = KnownCase(words, symptom, "5/5", message="KeyError: no")
        known_bugs.append(Bug(name, f"The title of {name}", outcome, (case,), "A cause", "A way"))


@pytest.fixture
def check(cli, fake, records, monkeypatch):
    """Runs a release as the baseline, and then a patch of it, each with these bugs."""

    def run(of_the_release, of_the_patch, status):
        def choose(stack):
            fake.collectors = ModelRunner(of_the_patch if stack.is_patched else of_the_release)

        def obtain(plan, stack, requires):
            lock = real(plan, replace(stack, wanted=plan.stacks[0].wanted), requires)
            if stack is not plan.stacks[0]:
                return lock
            return replace(lock, stack=lock.stack.with_(torchrl="0.4.0+g1234567"))

        fake.handle = lambda lock: str(lock.stack)
        fake.before_cases, real = choose, locking.obtain
        cli("run", "--scenario=stress", "--trials=30", "--out=old")
        monkeypatch.setattr(locking, "obtain", obtain)
        gate = ("--baseline=old", "--fail-on=regression")
        said = cli("run", "--scenario=stress", "--trials=30", *gate, status=status)
        cli("diff", "old", "results/local", status=status)
        return said, cli("comment", "--baseline=old", "--dry-run").out

    return run


def test_a_fix_that_uncovers_another_bug_is_no_regression(cli, check):
    said, comment = check([RAISES, BEHIND_IT, IDS], [BEHIND_IT, IDS], status=0)
    assert comment.startswith("fixes raises") and "uncovered" in comment
    assert said.err.index("fixed: raises; 1 known bug still there") < said.err.index("30 cases")
    (change,) = json.loads(cli("diff", "old", "results/local", "--format=json").out)["changes"]
    assert change["bugs"] == {
        "fixed": ["raises"],
        "still_there": ["ids"],
        "back": [],
        "cannot_tell": [],
    }
    assert change["uncovered"] == ["wrong split <- split_trajs"]
    assert " on 1 stack" in cli("report", "--only=torchrl=source", "results/local", "old").out


@pytest.mark.parametrize(("fails", "fate"), [("4/5", "fixed"), ("1/5", "cannot be told")])
def test_a_patch_gets_no_credit_for_a_rare_race_that_did_not_come(check, known_bugs, fails, fate):
    for index, bug in enumerate(known_bugs):
        known_bugs[index] = replace(bug, cases=(replace(bug.cases[0], fails=fails),))
    said, _ = check([IDS], [], status=0)
    assert f"py3.11: {fate}: ids;" in said.err


def test_a_patch_is_not_blamed_for_a_rare_race_that_the_baseline_missed(check, known_bugs):
    for index, bug in enumerate(known_bugs):
        rare = replace(bug.cases[0], fails="1/5")
        known_bugs[index] = replace(bug, cases=(rare,), since="0.4.0")
    said, comment = check([], [IDS], status=0)
    assert "1 known bug still there" in said.err and "breaks" not in comment


def test_a_known_bug_that_is_back_leads_the_comment(check):
    _, comment = check([RAISES], [IDS], status=1)
    assert comment.startswith("⚠ breaks ids · fixes raises")


def test_a_new_failure_whose_case_passes_on_the_baseline_is_a_regression(check):
    _, comment = check([], [("wrong_reset", "transform")], status=1)
    assert comment.startswith('⚠ breaks "wrong reset <- transform"')


def test_a_bug_behind_a_new_failure_is_not_called_fixed(check):
    _, comment = check([IDS], [IDS, ("TypeError in reset", IDS[1])], status=1)
    assert "fixes" not in comment and "cannot be told: ids" in comment


@pytest.fixture
def found(cli, fake, records):
    fake.collectors = ModelRunner([IDS])
    cli("run", "--scenario=stress", "--trials=1")


def test_repro_takes_a_bugs_id(cli, found):
    assert "Reproduced: 1 of 1" in cli("repro", "ids").out
    assert IDS[0] in cli("repro", "ids", "--script", "--only=torchrl=0.4.0").out
    assert (
        "no results show raises" in cli("repro", "raises", "--results=results/local", status=2).err
    )
    assert "Did you mean ids?" in cli("repro", "idss", status=2).err


def test_of_a_bugs_scripts_repro_gives_the_shortest(cli, fake, known_bugs):
    cases = [KnownCase(words, IDS[0], "5/5") for words in ("transform", "split_trajs", IDS[1])]
    known_bugs.append(Bug("ids", "A title", "wrong-data", tuple(cases), "A cause", "A way"))
    fake.collectors = ModelRunner([(IDS[0], known.case) for known in cases])
    fake.collectors.write_script = lambda case, *_: "short" if "split" in str(case) else "a\nb\nc"
    cli("run", "--scenario=stress", "--trials=1")
    assert cli("repro", "ids", "--script").out.strip() == "short"


def test_an_issue_has_all_that_a_maintainer_needs(cli, found):
    issue = cli("repro", "ids", "--issue").out
    wanted = (
        "The title of ids",
        "it is so",
        "id of its own",
        "```python",
        "torchrl 0.4.0",
        "A cause",
    )
    assert [part for part in wanted if part not in issue] == [] and "simulated GPU" in issue


def test_a_regression_test_fails_while_its_script_does(cli, found):
    test = cli("repro", "ids", "--pytest").out
    for text, status in ((test, 1), (test.replace("raise SystemExit", "# "), 0)):
        Path("test_it.py").write_text(text)
        command = [
            sys.executable,
            "-B",
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            "test_it.py",
        ]
        assert subprocess.run(command, capture_output=True).returncode == status


def test_triage_names_the_bug_that_a_traceback_matches(cli, records):
    def bug_of(function, message):
        frame = f'  File "/site-packages/torchrl/a.py", line 1, in {function}'
        Path("log").write_text(f"Traceback (most recent call last):\n{frame}\n{message}\n")
        return json.loads(cli("triage", "log", "--json").out)["bug"]

    assert bug_of("rollout", "KeyError: no") == "raises" and "A way" in cli("triage", "log").out
    assert bug_of("rollout", "KeyError: another") is bug_of("reset", "KeyError: no") is None


def test_bisect_follows_a_bug_by_its_case(cli, fake, records, monkeypatch):
    monkeypatch.setattr(
        "rlmatrix.investigate.bisect.releases.between", lambda *_: ["0.4.0", "0.5.0"]
    )
    monkeypatch.setattr(
        "rlmatrix.investigate.bisect.releases.stacks_for",
        lambda _, new, held: [held.with_(torchrl=new, torch=f"2.{int(new[2]) - 1}.1", cuda="pypi")],
    )
    fake.before_cases = lambda stack: setattr(
        fake, "collectors", ModelRunner([IDS] if stack.torchrl == "0.5.0" else [])
    )
    ends = ("--good=0.4.0", "--bad=0.5.0", "--json")
    assert json.loads(cli("bisect", "--bug=ids", *ends).out)["releases"] == ["0.5.0"]
    assert "did you mean 'ids'" in cli("bisect", "--bug=idss", *ends, status=2).err


def test_a_single_case_runs_once(cli, fake):
    scenario = '{stress: {with: {case: "split_trajs=True"}}}'
    Path("matrix.yaml").write_text(f"axes: {{torch: 2.3.1}}\nscenarios: {scenario}")
    assert [cell["trials"] for cell in json.loads(cli("plan", "--json").out)["cells"]] == [1]

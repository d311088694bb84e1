"""Each command on a suite's tests, on a fake host."""

import itertools
import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

STEADY = {f"t.py::test_{n}": "pass" for n in range(3000)}


@pytest.fixture
def suite(fake):
    Path("t.py").write_text("")
    Path("matrix.yaml").write_text("axes: {torch: 2.3.1}\nscenarios: {s: {pytest: t.py}}")
    return fake


@pytest.fixture(autouse=True)
def _pytest_is_in_the_stack(monkeypatch):
    monkeypatch.setattr("rlmatrix.plan.requires.expanded", lambda *_: ())


def test_the_report_has_the_tests_that_fail_or_differ(cli, suite):
    Path("matrix.yaml").write_text("axes: {torch: [2.3.1, 2.4.1]}\nscenarios: {s: {pytest: t.py}}")
    luck = itertools.cycle(["pass", "failed", "pass"])

    def statuses(request):
        is_old = suite.stacks[suite.handles[-1]].torch == "2.3.1"
        own = {"t.py::flaky": next(luck), "t.py::late": "skipped"} if is_old else {}
        return {"t.py::fine": "pass", "t.py::flaky": "pass", "t.py::late": "pass", **own}

    suite.suite = statuses
    assert "t.py::flaky: error 1/3" in cli("run").out
    page = cli("report", "--format=markdown").out
    assert "| t.py::flaky | ✗ error 1/3 | ✓ |" in page and "| t.py::late | skipped | ✓ |" in page
    assert "t.py::fine" not in page and "t.py::late" in cli("report", "--format=html").out
    old = json.loads(cli("report", "--format=json").out)["cells"][0]
    assert old["tests"]["t.py::flaky"] == {"pass": 2, "error": 1}
    assert old["tests"]["t.py::late"] == {"skipped": 3}
    cases = ElementTree.fromstring(cli("report", "--format=junit").out).iter("testcase")
    told = [(case.get("name"), case[0].tag) for case in cases if case[0].tag != "system-out"]
    assert told == [("t.py::flaky", "failure"), ("t.py::late", "skipped")]


def test_one_broken_test_fails_the_gate_beside_a_known_one(cli, suite):
    suite.suite = lambda _: {**STEADY, "t.py::known": "failed"}
    cli("run", "--out=old")
    cli("run", "--baseline=old", "--fail-on=regression", "--out=same")
    suite.suite = lambda _: {**STEADY, "t.py::known": "failed", "t.py::test_7": "failed"}
    said = cli("run", "--baseline=old", "--fail-on=regression", status=1).out
    assert "⚠ 1 newly failing · 3001 unchanged" in said
    changes = json.loads(cli("diff", "old", "results/local", "--format=json", status=1).out)
    assert [e["test"] for e in changes["changes"] if e["regression"]] == ["t.py::test_7"]

    cli(*shlex.split(said.partition("$ rlmatrix ")[2].splitlines()[0]))
    assert suite.requests[-1].suite.only == "t.py::test_7"


def test_a_file_that_no_longer_imports_is_a_regression(cli, suite):
    suite.suite = lambda _: {"t.py::a": "pass"}
    cli("run", "--out=old")
    suite.suite = lambda _: {"t.py": "failed"}
    assert "⚠ 1 newly failing" in cli("run", "--baseline=old", "--fail-on=regression", status=1).out


def test_a_test_that_is_now_skipped_is_not_fixed(cli, suite):
    for out, status in (("old", "failed"), ("new", "skipped")):
        suite.suite = lambda _, status=status: {"t.py::a": "pass", "t.py::b": status}
        cli("run", f"--out={out}")
    assert "the test is skipped now" in cli("diff", "old", "new").out


def test_repro_runs_the_one_test(cli, suite):
    suite.suite = lambda _: {"t.py::a": "failed", "t.py::ab": "failed"}
    cli("run")
    done = cli("repro", "--test=t.py::a")
    assert "Reproduced: 1 of 1" in done.out and "not the one" not in done.out
    assert suite.requests[-1].suite.only == "t.py::a"

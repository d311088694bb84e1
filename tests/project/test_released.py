"""What a released rlmatrix stored opens whole.

released/format-1 was written by dc1f9d8 and released/suite by d298201, each with `run --out stored`
on the tests' own index. published.tar.xz has the results/ of d298201.
"""

import json
import shutil
from pathlib import Path

import pytest

from rlmatrix.hosts import simgpu
from rlmatrix.system import harness

RELEASED_SIMULATOR = "eef2d3861e3e2f8d"  # `simgpu.code_digest()` of the stored trials
STORED = Path(__file__).with_name("released") / "format-1"
SUITE = STORED.with_name("suite")


def assert_nothing_is_lost(report, stored_report):
    new_cells, old_cells = (json.loads(text)["cells"] for text in (report, stored_report))
    for new, old in zip(new_cells, old_cells, strict=True):
        for failure, stored in zip(new.pop("failures"), old.pop("failures"), strict=True):
            assert failure.items() >= stored.items()
        assert new.items() >= old.items()


@pytest.fixture
def cells(cli, fake, monkeypatch):
    monkeypatch.setattr(simgpu, "code_digest", lambda: RELEASED_SIMULATOR)
    shutil.copytree(STORED, ".", dirs_exist_ok=True)

    def of(folder="stored"):
        found = json.loads(cli("report", folder, "--format=json").out)["cells"]
        return {each["scenario"]: each for each in found if each["simulated"]}

    return of


def test_its_plan_report_and_evidence_are_as_they_were(cli, cells):
    plan, stored_plan = json.loads(cli("plan", "--json").out), Path("plan.json").read_text()
    assert plan.items() >= json.loads(stored_plan).items()
    report = cli("report", "stored", "--format=json").out
    assert_nothing_is_lost(report, Path("report.json").read_text())
    assert "Exception in process" in cli("report", "stored", "--format=html").out


def test_its_trials_are_kept_apart_from_those_that_record_their_builds(cli, fake, cells):
    stored = {path: path.read_text() for path in Path("stored/trials").iterdir()}
    cli("run", "--out=stored", "--resume", "--trials=3")
    counts = {name: (cell["trials"], cell["stale_trials"]) for name, cell in cells().items()}
    assert counts == {"fails": (3, 1), "passes": (3, 2)}
    assert {path: path.read_text() for path in stored} == stored
    for lock in STORED.glob("locks/*"):
        assert Path("locks", lock.name).read_text() == lock.read_text()


def test_what_it_said_of_an_absent_driver_is_not_there_twice(cli, fake, cells):
    cli("run", "--out=stored", "--resume")
    found = json.loads(cli("report", "stored", "--format=json").out)["cells"]
    assert [len(cell["reasons"]) for cell in found if not cell["simulated"]] == [1, 1]


def test_its_trial_runs_again(cli, cells):
    Path("job.py").write_text((STORED / "job.py").read_text())
    said = cli("repro", "--scenario=fails", "--results=stored").out
    assert "of 1 with seed" in said and "is not the one" not in said


def test_its_findings_open_and_print_their_scripts(cli, released_results):
    cells = json.loads(cli("report", released_results, "--format=json").out)["cells"]
    findings = [failure for cell in cells if "cases" in cell for failure in cell["failures"]]
    assert len({finding["signature"] for finding in findings}) == 49
    for finding in findings:
        assert harness.checked_case(harness.case_in_words(finding["case"]))
        assert finding["bug"] and "import" in finding["script"], finding["signature"]
    chosen = ("--signature=traj ids <- reset_at_each_iter", "--only=torchrl=0.13.3", "--script")
    assert "wrong_traj_ids" in cli("repro", f"--results={released_results}", *chosen).out


def test_its_suite_opens_with_each_test(cli):
    report = cli("report", SUITE / "stored", "--format=json").out
    assert_nothing_is_lost(report, (SUITE / "report.json").read_text())
    assert json.loads(report)["cells"][0]["tests"] == {
        "suite.py::test_passes": {"pass": 2},
        "suite.py::test_fails": {"error": 2},
        "suite.py::test_crashes": {"error": 2},
        "suite.py::test_is_skipped": {"skipped": 2},
    }
    for form in ("table", "markdown", "html", "junit"):
        assert "test_crashes" in cli("report", SUITE / "stored", f"--format={form}").out

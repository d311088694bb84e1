"""What a released rlmatrix stored opens whole, and still counts.

released/format-1 was written by dc1f9d8, with `run --out stored` on the tests' own index.
"""

import json
import shutil
from pathlib import Path

import pytest

from rlmatrix.hosts import simgpu
from rlmatrix.system import harness

RELEASED_SIMULATOR = "eef2d3861e3e2f8d"  # `simgpu.code_digest()` of the stored trials
STORED = Path(__file__).with_name("released") / "format-1"


@pytest.fixture
def cells(cli, fake, monkeypatch):
    monkeypatch.setattr(simgpu, "code_digest", lambda: RELEASED_SIMULATOR)
    shutil.copytree(STORED, ".", dirs_exist_ok=True)

    def of(folder="stored"):
        found = json.loads(cli("report", folder, "--format=json").out)["cells"]
        return {each["scenario"]: each for each in found if each["simulated"]}

    return of


def test_its_plan_report_and_evidence_are_as_they_were(cli, cells):
    assert json.loads(cli("plan", "--json").out) == json.loads(Path("plan.json").read_text())
    now, then = cli("report", "stored", "--format=json").out, Path("report.json").read_text()
    for new, old in zip(*(json.loads(each)["cells"] for each in (now, then)), strict=True):
        for failure, stored in zip(new.pop("failures"), old.pop("failures"), strict=True):
            assert failure.items() >= stored.items()
        assert new.items() >= old.items()
    assert "Exception in process" in cli("report", "stored", "--format=html").out


def test_its_trials_count_with_new_ones_and_its_locks_stay(cli, fake, cells):
    cli("run", "--out=stored", "--resume")
    assert fake.requests == []
    cli("run", "--out=stored", "--resume", "--trials=3")
    assert len(fake.requests) == 3
    assert [(each["trials"], each["stale_trials"]) for each in cells().values()] == [(3, 0)] * 2
    for lock in STORED.glob("locks/*"):
        assert Path("locks", lock.name).read_text() == lock.read_text()
    # What dc1f9d8 said of the driver that was absent is not there twice.
    assert len(json.loads(cli("report", "stored", "--format=json").out)["cells"]) == 4


def test_they_are_kept_and_counted_apart_from_those_of_another_simulated_gpu(
    cli, cells, monkeypatch
):
    monkeypatch.setattr(simgpu, "code_digest", lambda: "another")
    cli("run", "--out=stored", "--resume", "--trials=1")
    assert [(each["trials"], each["stale_trials"]) for each in cells().values()][-1] == (1, 2)


def test_they_count_with_one_python_build_at_a_time(cli, fake, cells):
    for fake.python_build in ("3.11.1-a", "3.11.2-b"):
        cli("run", "--out=stored", "--trials=1")
    passes = cells()["passes"]
    assert (passes["trials"], passes["stale_trials"], passes["python_build"]) == (3, 1, "3.11.2-b")


def test_a_build_that_needed_no_trial_is_still_the_current_one(cli, fake, cells):
    cli("run", "--out=stored", "--trials=1")
    fake.python_build = "3.11.2-b"
    assert "2 trials a scenario" in cli("run", "--out=stored", "--resume").out
    passes = cells()["passes"]
    assert (passes["trials"], passes["stale_trials"], passes["python_build"]) == (2, 1, None)


def test_they_take_a_new_expectation(cli, cells):
    Path("matrix.yaml").write_text(
        Path("matrix.yaml").read_text().replace("args:", "expect: error, args:")
    )
    cli("run", "--out=stored", "--resume", "--publish")
    assert cells()["fails"]["expect"] == cells("results")["fails"]["expect"] == "error"


def test_publishing_keeps_them_and_gives_them_no_build_that_they_did_not_record(cli, cells):
    cli("run", "--out=stored", "--scenario=passes", "--trials=1", "--publish")
    pools = json.loads(Path("results/simulated_linux.json").read_text())["pools"]
    assert sorted((len(each["trials"]), "base" in each["setup"]) for each in pools) == [
        (1, True),
        (2, False),
    ]
    assert cells("results")["passes"]["trials"] == 3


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

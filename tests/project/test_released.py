"""What a released rlmatrix stored opens whole, and still counts.

released/format-1 was written by dc1f9d8, with `run --out stored` on the tests' own index.
"""

import json
import shutil
from pathlib import Path

import pytest

from rlmatrix.hosts import simgpu
from rlmatrix.results.folders import cells_in
from support.project import ROOT

# `simgpu.code_digest()` of the stored trials, and of those in results/ with their torch.
RELEASED_SIMULATOR = "eef2d3861e3e2f8d"
PUBLISHED_SIMULATORS = {
    RELEASED_SIMULATOR: "2.3.0,2.3.1,2.4.1,2.5.1,2.6.0,2.7.1,2.16.0",
    "60b5024adb081ba1": "2.8.0",
}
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
    assert "(✓) 2 trials" in cli("run", "--out=stored", "--resume").out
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


def test_the_readme_says_so_while_the_published_results_are_of_an_earlier_simulated_gpu():
    is_said = "an earlier version of the simulated GPU" in (ROOT / "README.md").read_text()
    assert is_said == ({simgpu.code_digest()} != PUBLISHED_SIMULATORS.keys())


@pytest.mark.parametrize("profile", ["main", "variants"])
@pytest.mark.parametrize("simulator", PUBLISHED_SIMULATORS)
def test_the_published_results_are_of_todays_locks_scenarios_and_settings(
    cli, fake, monkeypatch, profile, simulator
):
    """A change to a scenario needs its cells published again."""
    monkeypatch.setattr(simgpu, "code_digest", lambda: simulator)
    for name in ("results", "images/locks"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("local"))
    shutil.copy(ROOT / "matrix.yaml", ".")
    recorded = {(c.setup.python_build, c.setup.base) for c in cells_in(Path("results")) if c.trials}
    ((fake.python_build, fake.base),) = recorded - {(None, None)}
    only = ("--only=cuda=pypi", f"--only=torch={PUBLISHED_SIMULATORS[simulator]}")
    said = cli("run", "--profile", profile, *only, "--publish", "--resume").out
    assert fake.requests == [] and "Left out" not in said
    assert Path("results/README.md").read_text() == (ROOT / "results/README.md").read_text()

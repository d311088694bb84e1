"""`--publish` and the cache leave the user's own files as they are."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rlmatrix.results.folders import cells_in
from support.project import STAND_IN
from support.repository import Source

PUBLISHED = Path("results/simulated_linux.json")


@pytest.mark.parametrize(
    ("name", "text"),
    [("README.md", "# My notes"), ("README.md", ""), (PUBLISHED.name, '{"reward": 3}')],
)
def test_a_file_in_the_way_is_refused_before_any_trial(cli, fake, name, text):
    Path("results").mkdir()
    Path("results", name).write_text(text)
    assert f"results/{name}, which rlmatrix did not" in cli("run", "--publish", status=2).err
    assert (Path("results", name).read_text(), fake.requests) == (text, [])
    assert {*os.listdir("results")} <= {name, "local"} and not [
        *Path().glob("results/local/runs/*")
    ]


def test_a_damaged_file_is_refused_before_any_trial(cli, fake):
    PUBLISHED.parent.mkdir()
    PUBLISHED.write_text("<<<<<<< HEAD")
    assert "Restore it first" in cli("run", "job.py", "--publish", status=3).err
    assert (PUBLISHED.read_text(), fake.requests) == ("<<<<<<< HEAD", [])


def test_a_page_into_which_the_table_was_pasted_is_the_users(cli, fake):
    cli("run", "job.py", "--publish")
    page = Path("results/README.md")
    page.write_text(f"# My notes\n{page.read_text()}")
    cli("run", "job.py", "--publish", status=2)
    assert page.read_text().startswith("# My notes")


def test_copies_and_other_files_stay_as_they_are(cli, fake):
    cli("run", "job.py", "--publish")
    shutil.copy(PUBLISHED, "results/before-the-edit.json")
    Path("results/rewards.json").write_text("[1, 2]")
    others = {path: path.read_text() for path in Path("results").glob("[br]*.json")}
    Path("job.py").write_text("raise KeyError")
    cli("run", "job.py", "--publish")
    assert len(others) == 2 and others == {path: path.read_text() for path in others}
    assert "KeyError" in Path("results/README.md").read_text()


def test_it_says_how_many_published_trials_it_replaces(cli, fake):
    cli("run", "job.py", "--publish", "--trials=6")
    shutil.rmtree("results/local")
    assert "replaced" not in cli("run", "job.py", "--publish", "--trials=1").err
    Path("job.py").write_text("# an edit")
    message = cli("run", "job.py", "--publish", "--trials=1").err
    assert "replaced 7 published trials of 1 cell" in message


KILLED_WHILE_WRITING = """
import os, signal, sys
from pathlib import Path
from rlmatrix.results import store
from rlmatrix.results.publish import publish
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
publish(Path("results"), store.load(Path("results/local")), lambda *_: {"README.md": ""})
"""


def test_a_kill_leaves_nothing_to_commit_and_the_next_run_tidies_up(cli, fake):
    def untracked():
        listing = ["git", "ls-files", "--others", "--exclude-standard", "results"]
        return {
            name: Path(name).read_text() for name in subprocess.getoutput(" ".join(listing)).split()
        }

    subprocess.run(["git", "init", "--quiet"], check=True)
    cli("run", "job.py", "--publish")
    cli("run", "job.py")
    before = untracked()
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING]).returncode == -signal.SIGKILL
    )
    assert untracked() == before and len(before) == 3
    cli("run", "job.py", "--publish")
    assert sorted(os.listdir("results")) == ["README.md", "drivers", "local", PUBLISHED.name]


def test_two_scripts_of_one_name_are_two_cells(cli, fake):
    for folder, text in {"a": "", "b": "raise KeyError"}.items():
        Path(folder).mkdir()
        Path(folder, "train.py").write_text(text)
        assert "replaced" not in cli("run", f"{folder}/train.py", "--publish").err
    failed = {cell.setup.work: cell.failed for cell in cells_in(Path("results"))}
    assert failed == {"a/train": 0, "b/train": 3}
    assert "b/train" in Path("results/README.md").read_text()


def test_a_cache_in_a_folder_with_other_things_keeps_to_itself(cli, monkeypatch):
    mine = [Path("scratch", name, "one/notes") for name in ("logs", "sessions", "sources")]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    monkeypatch.setenv("RLMATRIX_CACHE", "scratch")
    assert "scratch/rlmatrix/logs" in cli("clean").out
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.mark.stack
@pytest.mark.parametrize("fault", ["syntax", "conflict"])
def test_a_project_that_stops_building_is_worse_and_is_published_so(project, fault):
    own = Source(project.folder, "mine")
    own.write({"mine/__init__.py": "", "job.py": ""})
    scenarios = "{train: {script: job.py, requires: [.]}, smoke: {script: job.py}}"
    project.write("matrix.yaml", f"{STAND_IN}scenarios: {scenarios}")
    run = ("run", "--engine=venv", "--gpu=simulated", "--trials=1")
    project.run(*run, "--publish")
    shutil.rmtree(project.folder / "results/local")
    if fault == "syntax":
        own.write({"pyproject.toml": "broken [["})
    else:
        Source(project.folder, "mine", needs=["torch<2"])
    project.run(*run, "--baseline=results", "--fail-on=regression", status=1)
    project.run(*run, "--publish")
    assert "not run" in (project.folder / "results/README.md").read_text()
    assert {cell["scenario"]: cell["trials"] for cell in project.cells("results")}["train"] == 0

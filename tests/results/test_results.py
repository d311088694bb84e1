import json
from pathlib import Path

import pytest

from rlmatrix.model.errors import CannotRun
from rlmatrix.model.setup import Setup
from rlmatrix.report import pages
from rlmatrix.results import store
from rlmatrix.results.cells import cells_of
from rlmatrix.results.pools import merge
from rlmatrix.results.publish import publish
from support import made_up
from support.made_up import cells, pool, setup, simulated, skipped
from support.project import ROOT


@pytest.mark.parametrize(
    "change",
    [
        {"driver_version": "550.91"},
        {"gpu": "H100"},
        {"platform": "wsl2"},
        {"engine": "venv"},
        {"simulated": True},
        {"mode": "untraced"},
        {"lock": "other"},
        {"code": "other"},
        {"packages": {"numpy": "1.26.4"}},
        {"settings": {"workers": 8}},
    ],
    ids=str,
)
def test_trials_pool_only_when_everything_matches(change):
    merged = merge([pool(setup(), 2), pool(setup(), 3), pool(setup(**change), 1)])
    assert [len(each.trials) for each in merged] == [5, 1]


def test_stored_trials_come_back_whole_and_once(tmp_path):
    original = pool(simulated(settings={"env": {"A": "é"}}), 1, 2, lines=("a", "b"), step=0)
    for trial in original.trials:
        store.add(tmp_path, original.setup, trial)
    (loaded,) = store.load(tmp_path, tmp_path)
    assert (loaded.setup, loaded.trials) == (original.setup, original.trials)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1, "pools": [{}]}', "damaged"),
        ('{"format": 2}', "newer rlmatrix"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_the_rest_load(cli, tmp_path, text, words):
    store.add(tmp_path, setup(), made_up.trial())
    (tmp_path / "bad.json").write_text(text)
    report = cli("report", tmp_path, "--format=json")
    assert "bad.json" in report.err and words in report.err
    assert json.loads(report.out)["cells"][0]["trials"] == 1
    (unread,) = json.loads(report.out)["unread"]
    assert "bad.json" in unread and words in unread


EVERY_REPORT = [
    *(("report", f"--format={each}") for each in ("table", "markdown", "html", "junit", "json")),
    ("report", "--by-driver"),
    ("run", "job.py", "--trials=1"),
]


@pytest.mark.parametrize(
    "command",
    [
        *EVERY_REPORT,
        *(("diff", *["results/local"] * 2, f"--format={e}") for e in ("table", "json")),
    ],
    ids=" ".join,
)
def test_every_report_says_that_a_file_is_damaged(cli, fake, command):
    cli("run", "job.py", "--trials=1")
    Path("results/local/trials/cut.json").write_text('{"format": 1, "po')
    report = cli(*command, status=3 if command[0] == "diff" else 0).out
    assert "cut.json: it is damaged" in " ".join(report.split())


@pytest.mark.parametrize("command", EVERY_REPORT, ids=" ".join)
def test_every_report_has_the_notes_of_trials_and_stacks(cli, fake, command):
    fake.extension_fault = "undefined symbol: x"
    cli("run", "job.py", "--trials=1")
    (stored,) = store.load(Path("results/local"))
    store.add(Path("results/local"), stored.setup, made_up.trial(notes=("a child crashed",)))
    said = " ".join(cli(*command).out.split())
    assert "a child crashed" in said and "compiled extension does not load" in said


def test_no_verdict_is_outside_every_rate():
    mixed = pool(setup(), passes=1, failures=1)
    mixed.records += [
        made_up.trial("not-run", reason="why"),
        made_up.trial("environment", reason="how"),
    ]
    (cell,) = cells(mixed)
    assert (len(cell.trials), cell.failed, cell.reasons) == (2, 1, ["why", "how"])


def absent_driver():
    return skipped(Setup(setup().stack.with_(tensordict=None), "s", "550", "550", False))


def test_an_excuse_gives_way_to_trials_from_another_machine():
    assert [cell.outcomes for cell in cells(absent_driver())] == [{"not-run": 1}]
    assert [cell.outcomes for cell in cells(pool(setup(), 2), absent_driver())] == [{"pass": 2}]


def test_passes_under_an_old_lock_do_not_hide_that_the_new_one_failed_to_build():
    (cell,) = cells(pool(setup(), 3), skipped(setup(lock="new"), "build failed"))
    assert (cell.reasons, cell.trials, cell.stale_trials) == (["build failed"], [], 3)


def test_a_failure_confined_to_one_card_is_flagged_unless_chance_explains_it():
    def suspect(failures):
        cards = [
            pool(setup(), 0, failures, gpu_uuids=("GPU-a",)),
            pool(setup(), 10, gpu_uuids=("GPU-b",)),
        ]
        return cells(*merge(cards))[0].suspect_card

    assert (suspect(1), suspect(4)) == (None, "GPU-a")


def files_in(folder):
    return {path.name: path.read_text() for path in sorted(folder.rglob("*")) if path.is_file()}


def test_publishing_splits_by_driver_and_never_replaces_a_verdict_with_a_not_run(tmp_path):
    publish(tmp_path, [absent_driver(), pool(simulated(), 1)], pages.render_pages)
    assert [*files_in(tmp_path)] == ["README.md", "simulated_linux.md", "simulated_linux.json"]
    (tmp_path / "550.json").write_text(store.to_text([absent_driver()]))  # as format 1 has them
    publish(tmp_path, [pool(setup(), 0, 3)], pages.render_pages)
    before = files_in(tmp_path)
    of_data = [name for name in before if name.endswith(".json")]
    assert of_data == ["550.90_a100_linux.json", "simulated_linux.json"]
    not_run = pool(setup(code="edited"), 0, 1, "not-run", reason="why")
    publish(tmp_path, [absent_driver(), not_run], pages.render_pages)
    assert files_in(tmp_path) == before


def test_publishing_leaves_a_damaged_file_alone(tmp_path):
    (tmp_path / "simulated_linux.json").write_text("<<<<<<< HEAD")
    with pytest.raises(CannotRun, match="cannot be read"):
        publish(tmp_path, [pool(simulated(), 1)], pages.render_pages)
    assert (tmp_path / "simulated_linux.json").read_text() == "<<<<<<< HEAD"


def test_the_published_table_agrees_with_the_published_json():
    published = cells_of(store.load(ROOT / "results"))
    assert published
    for name, text in pages.render_pages(published).items():
        assert (ROOT / "results" / name).read_text() == text

"""What the comment says."""

import pytest

from rlmatrix.github import body
from rlmatrix.github.comment import text_of
from rlmatrix.model.trial import LaterFailure
from rlmatrix.results import store
from rlmatrix.results.changes import compare
from rlmatrix.results.gate import Results
from support.made_up import cells, pool, selected, setup, simulated, skipped, trial

OTHERS = [pool(simulated(scenario=f"s{n}"), 3) for n in range(136)]


def before_the_fold(old, new):
    text = text_of(selected(*OTHERS, *new), selected(*OTHERS, *old))
    return text.partition("<details>")[0].strip().splitlines()


def test_one_changed_cell_leads_with_its_cause_and_its_command():
    broken = pool(simulated(), 0, 24, "error", signature="KeyError <- f", lines=("KeyError: 'a'",))
    lines = before_the_fold([pool(simulated(), 3)], [broken])
    assert lines[0] == "⚠ 1 newly failing · 136 unchanged · simulated GPU" and len(lines) <= 15
    assert "was ok 3/3, now error 24/24" in lines[2]
    assert lines[5:7] == ["error: KeyError <- f", "KeyError: 'a'"]
    assert lines[7].startswith("$ rlmatrix run --only torch=2.3.1")


def test_a_change_with_few_trials_leads_too():
    lines = before_the_fold([pool(simulated(), 3)], [pool(simulated(), 1, 2)])
    assert lines[0].startswith("⚠ Cannot tell · 1 newly failing (unconfirmed) · 136")
    assert len(lines) <= 15 and "--baseline" in lines[-1]


def test_a_new_stack_that_fails_leads_with_its_cause():
    lines = before_the_fold([], [pool(simulated(torchrl="0.5.0"), 0, 3, signature="full <- f")])
    assert lines[0].startswith("⚠ 1 failing, with no baseline") and "gpu-oom: full <- f" in lines


def test_no_change_is_one_line():
    assert before_the_fold([], []) == ["✓ No change · 136 unchanged · simulated GPU"]


def test_a_crash_behind_a_known_exception_is_news():
    crash = LaterFailure("segfault", "SIGSEGV in libc.so.6", ("SIGSEGV at 0",))
    old, new = pool(simulated(), 0, 3, "error"), pool(simulated(), 0, 24, "error", later=(crash,))
    lines = before_the_fold([old], [new])
    assert lines[0].startswith("⚠ 1 failing differently ·")
    assert lines[5:7] == ["segfault: SIGSEGV in libc.so.6", "SIGSEGV at 0"]


def test_a_cell_that_can_no_longer_run_is_not_passed_off_as_unchanged():
    lines = before_the_fold([pool(simulated(), 3)], [skipped(simulated(), "no wheel")])
    assert lines[0].startswith("⚠ Cannot tell · 1 could not run") and any(
        "no wheel" in each for each in lines
    )


def test_the_worst_change_comes_first():
    old = [pool(simulated(scenario="a"), 0, 9), *(pool(simulated(scenario=s), 3) for s in "bcd")]
    new = [
        pool(simulated(scenario="a"), 9),
        pool(simulated(scenario="b"), 2, 1, "hang"),
        pool(simulated(scenario="c"), 0, 30, "error"),
        pool(simulated(scenario="d"), 0, 30, "segfault"),
    ]
    told = [line.split(" on ")[0] for line in before_the_fold(old, new) if " on torch " in line]
    assert told == ["d", "c", "b", "- a"]


def test_a_new_driver_is_shown_beside_the_others():
    old = cells(pool(setup(), 9), pool(simulated(), 3))
    added = setup(row="570", driver="570.1", driver_version="570.1")
    top = text_of(selected(pool(added, 0, 9, "segfault")), Results(old)).partition("<details>")[0]
    differences = top.partition("Where drivers differ")[2]
    assert "| 550.90, A100 | 570.1, A100 | simulated |" in differences
    assert "| segfault | ✓ | ✗ 9/9 | ✓ |" in differences


def test_a_dry_run_prints_the_comment_and_needs_nothing(cli, tmp_path, monkeypatch):
    for name in ("GITHUB_TOKEN", "GH_TOKEN", "GITHUB_REPOSITORY", "GITHUB_EVENT_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    for _ in range(3):
        store.add(tmp_path / "old", setup(), trial())
        store.add(tmp_path / "new", setup(), trial("hang"))
    assert cli("comment", "new", "--baseline=old", "--dry-run").out.startswith("⚠ 1 newly failing")
    assert not (tmp_path / "summary.md").exists()


@pytest.mark.parametrize("count", [5, 150, 600, 3000])
def test_a_large_report_loses_detail_but_no_failure(count):
    made = cells(
        *(
            pool(setup(torch=f"2.{n}.0"), 1, 1, signature=f"sign{n}x é", lines=("é" * 200,) * 9)
            for n in range(count)
        )
    )
    text = body.render_within(made, None, body.COMMENT_LIMIT)
    assert len(text.encode()) <= body.COMMENT_LIMIT
    assert ("Shortened" in text) == (count > 5)
    assert (
        f"OOM: {count} cells" in text
        if count == 3000
        else all(f"sign{n}x" in text for n in range(count))
    )


def test_cells_that_were_not_run_again_do_not_crowd_out_a_regression():
    old = cells(*(pool(setup(torch=f"2.{n}.1"), 3) for n in range(600)))
    new = cells(pool(setup(), 0, 3))
    text = body.render_within(new, compare(old, new), body.COMMENT_LIMIT)
    assert text.startswith("⚠ 1 newly failing · 599 not run this time") and "Shortened" not in text

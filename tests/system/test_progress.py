"""What a run shows meanwhile, on a terminal and off one."""

import contextlib
import os
import pty
import subprocess
from types import SimpleNamespace

import pyte
import pytest

from rlmatrix.system import progress
from support.project import COMMAND, wait_until

WAITS = """
    import time
    from rlmatrix_harness import events
    events.phase("collect")
    events.step(41)
    time.sleep(8)
"""


def test_a_long_silence_is_broken_with_what_is_under_way(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.05)
    said = []
    with progress.shown(), progress.activity("running a") as activity:
        progress.add_planned(2)
        progress.record_verdicts(["pass"], "pass: b")
        activity.tell("step 7")
        wait_until(lambda: said.append(capsys.readouterr().err) or "(step 7)" in "".join(said))
    assert "1/2 pass: b" in "".join(said)
    assert "still running a (step 7); 1/2 trials · 1 pass" in "".join(said)


def test_the_time_left_falls_while_a_batch_gives_no_verdict(monkeypatch):
    tally = progress.Tally(planned=200, started=0)

    def at(minute, outcomes=()):
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: minute * 60))
        tally.add([*outcomes])
        return str(tally)

    assert at(5) == "0/200 trials"
    assert at(6, ["pass"]) == "1/200 trials · 1 pass"
    assert at(10, ["pass"] * 49) == "50/200 trials · 50 pass · about 30 min left"
    assert at(25).endswith("about 15 min left")
    assert at(45) == "50/200 trials · 50 pass"


@pytest.mark.stack
def test_a_terminal_shows_each_trials_step_and_keeps_only_the_report(project, engine):
    project.write("job.py", WAITS)
    ours, theirs = pty.openpty()
    screen, seen = pyte.Screen(100, 40), set()
    stream = pyte.ByteStream(screen)
    with subprocess.Popen(
        [*COMMAND, "run", "job.py", f"--engine={engine}", "--gpu=simulated", "--trials=2"],
        cwd=project.folder,
        env={**project.env, "TERM": "xterm", "COLUMNS": "100", "LINES": "40"},
        stdout=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(65536):
                stream.feed(data)
                seen.update(screen.display)
    assert process.returncode == 0
    assert any("running job on" in line and "collect, step 41" in line for line in seen)
    assert any("1/2 pass: job on" in line for line in seen)
    left = "\n".join(screen.display)
    assert "No failure on 1 stack" in left and "running" not in left

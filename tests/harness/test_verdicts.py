"""What happened decides a trial. Real processes, under the real supervisor."""

import contextlib
import csv
import os
import random
import signal
import time
from pathlib import Path

import pytest

from rlmatrix.investigate.triage.failure import read_verdict
from rlmatrix.investigate.triage.tidy import tidy
from rlmatrix.outcome.classify import classify
from rlmatrix_harness import procfs
from rlmatrix_harness.supervisor.output import CappedOutput
from support.project import wait_until
from support.supervised import evidence_of, started

HERE = Path(__file__).parent
ORDINARY = HERE / "zoo/ordinary.py"
PROGRAMS = csv.DictReader((HERE / "programs/expected.tsv").read_text().splitlines(), delimiter="\t")
HANDLED = """
    probe_crashes probe_raises probe_finds_no_driver probe_through_a_shell
    probe_whose_worker_crashes pool_sends_an_exception_back future_holds_an_exception
    logs_an_exception catches_an_exit survives_a_signal stops_with_any_signal stopped_worker_exits_1
    keeps_the_exits_in_a_class
""".split()
SEGFAULT, OOM = "SIGSEGV in libc.so.6 from _ctypes", "CUDA out of memory <- "
FAILING = {
    "worker_crashes": ("segfault", SEGFAULT),
    "crash_is_never_waited_for": ("segfault", SEGFAULT),
    "forked_crash_is_never_waited_for": ("segfault", SEGFAULT),
    "crash_is_checked": ("segfault", SEGFAULT),
    "crash_in_the_handler": ("segfault", SEGFAULT),
    "crashes_under_its_own_faulthandler": ("segfault", SEGFAULT),
    "overflows_its_stack": ("segfault", "SIGSEGV"),
    "environment_then_a_crash": ("segfault", SEGFAULT),
    "status_is_passed_on": ("gpu-oom", "CUDA out of memory"),
    "exits_in_a_handler": ("gpu-oom", f"{OOM}ordinary.fail"),
    "exits_at_once_in_a_handler": ("gpu-oom", f"{OOM}ordinary.fail"),
    "spawned_worker_exits": ("error", "worker exit status 3"),
    "own_hook_in_a_thread": ("gpu-oom", f"{OOM}ordinary.fail"),
    "exits_with_a_message": ("error", "exit status 1"),
    "own_hook_exits_0": ("error", "KeyError: 'reward' <- ordinary.fail"),
    "late_workers_thread_raises": ("error", "KeyError: 'reward' <- ordinary.fail"),
    "raw_thread_raises": ("error", "KeyError: 'reward' <- ordinary.fail"),
    "pool_exception_escapes": ("error", "KeyError: 'reward' <- ordinary.fail"),
    "group_ends_over_an_exception": ("error", "KeyError: 'reward' <- ordinary.fail"),
    "bug_in_the_handler": ("error", "KeyError: 'checkpoint'"),
    "environment_and_a_lost_worker": ("error", "worker exit status 3"),
    "only_named_like_a_memory_error": ("error", "ReplayMemoryError: it is empty"),
    "own_kind_of_memory_error": ("host-oom", "host out of memory"),
    "resumed_worker_exits": ("error", "worker exit status 3"),
    "exits_after_a_notification": ("error", "exit status 2"),
    "goes_on_and_then_exits": ("error", "exit status 1"),
    "oddly_named_exception": ("error", "NAN: the loss diverged <- ordinary.fail"),
    "syntax_error": ("error", "SyntaxError: invalid syntax <- policy.<module>"),
    "says_why_and_exits_later": ("gpu-oom", "CUDA out of memory"),
    "environment_in_a_worker": ("environment", "GPU not available"),
}
either_way = pytest.mark.parametrize("trace", [True, False], ids=["traced", "untraced"])


def verdict_of(*names, **options):
    return classify(evidence_of(ORDINARY, *names, **options))


def assert_triage_agrees(name, evidence):
    """Wherever the output has the exception that decided the trial."""
    verdict = classify(evidence)
    if name == "own_kind_of_memory_error":  # no output says what a class derives from
        return
    if verdict.outcome != "pass" and verdict.lines and verdict.lines[-1] in evidence.output:
        read, _ = read_verdict(tidy(evidence.output), is_whole=True)
        assert read and read.outcome == verdict.outcome, name


def slow_if(row):
    is_slow = row["file"].startswith(("spin", "loud", "handled-signal-many"))
    return pytest.param(row, id=row["file"], marks=[pytest.mark.extended] * is_slow)


@pytest.mark.parametrize("row", [*map(slow_if, PROGRAMS)])
def test_programs(row):
    timeout = 600 if row["right"] == "pass" else int(row["timeout"])  # speed is the benchmark's
    evidence = evidence_of(HERE / "programs" / row["file"], timeout=timeout)
    assert classify(evidence).outcome == row["right"]
    assert_triage_agrees(row["file"], evidence)


@either_way
def test_what_is_handled_or_meant_passes(trace):
    assert verdict_of(*HANDLED, trace=trace).outcome == "pass"


@pytest.mark.parametrize("name", ["sees_no_handler_of_ours", "stops_with_the_kill_command"])
def test_what_needs_the_tracer(name):
    assert verdict_of(name).outcome == "pass"


def test_without_the_tracer_a_program_may_still_disable_faulthandler():
    script = HERE / "programs/handled-signal-faulthandler-off.py"
    assert classify(evidence_of(script, trace=False)).outcome == "pass"


@pytest.mark.parametrize("name", FAILING)
def test_what_only_looks_handled_fails(name):
    verdict = classify(evidence := evidence_of(ORDINARY, name))
    assert (verdict.outcome, verdict.signature[: len(FAILING[name][1])]) == FAILING[name]
    assert_triage_agrees(name, evidence)


@either_way
@pytest.mark.parametrize(
    "how",
    [
        "thread_ends_it",
        "thread_ends_its_group",
        "thread_interrupts_it",
        "alarm_ends_its_group",
        "process_ends_it",
    ],
)
def test_a_script_that_its_watchdog_ends_did_not_pass(how, trace):
    verdict = verdict_of(f"watchdog_{how}", trace=trace)
    assert verdict.outcome == "error" and verdict.signature.startswith("ended by its own SIG")


@pytest.mark.parametrize("seed", range(8))
def test_adding_handled_failures_changes_no_verdict(seed):
    chance = random.Random(seed)
    handled, failing = chance.choices(HANDLED, k=4), chance.choice([*FAILING])
    assert verdict_of(*handled).outcome == "pass", handled
    alone, together = verdict_of(failing), verdict_of(*handled, failing)
    assert (together.outcome, together.signature) == (alone.outcome, alone.signature), handled


@pytest.mark.parametrize("probe", ["probe_crashes", "probe_raises", "probe_finds_no_driver"])
def test_a_handled_failure_does_not_name_a_later_one(probe):
    verdict = verdict_of(probe, "exits_with_a_message")
    assert (verdict.outcome, verdict.lines[-1]) == ("error", "SystemExit: the return is too low")


def test_an_exit_that_was_caught_does_not_name_a_later_exception():
    assert "KeyError" in verdict_of("catches_an_exit", "pool_exception_escapes").signature


@pytest.mark.parametrize("many", ["probes_many_times", "interrupts_many_workers"])
def test_no_number_of_handled_exceptions_hides_one_that_escapes(many):
    assert verdict_of(many, "own_hook_in_a_thread", many).outcome == "gpu-oom"


@either_way
def test_a_handled_crash_and_an_end_by_order_are_noted(trace):
    verdict = verdict_of("probe_crashes", "probe_raises", "ends_its_own_group", trace=trace)
    crash, end = verdict.notes
    assert verdict.outcome == "pass" and "handled it: SIGSEGV" in crash and "SIGKILL" in end


def test_the_time_that_tracing_takes_from_a_signal_handler_is_given_back():
    assert verdict_of("handles_many_signals", "outlasts_10_seconds", timeout=10).outcome == "pass"


def test_a_crash_under_the_programs_own_handler_keeps_its_place_and_its_output():
    evidence = evidence_of(ORDINARY, "crashes_under_its_own_faulthandler")
    verdict = classify(evidence)
    assert verdict.signature.endswith("<- ordinary.crashes_under_its_own_faulthandler")
    assert "at address 0x0" in verdict.lines[0] and "Fatal Python error" in evidence.output


def test_spinning_is_a_hang_though_the_deadline_comes_first():
    evidence = evidence_of(ORDINARY, "spins", timeout=4, stall=1.5)
    assert classify(evidence).signature == "hang <- ordinary.spin" and evidence.stopped.stalled


def test_a_hang_has_its_own_phase_and_says_what_became_of_the_workers():
    verdict = verdict_of("waits_among_workers", stall=0.5)
    assert verdict.signature == "hang in collecting <- ordinary.waits_among_workers"
    assert verdict.lines[-3:] == (
        "1 worker (phase) had already ended with status 0",
        "1 worker (spin) busy in ordinary.spin",
        "1 worker (print) still starting, busy in ordinary.spin",
    )


@either_way
def test_taking_stacks_harms_no_process(trace):
    evidence = evidence_of(ORDINARY, "waits_among_busy_threads", stall=0.5, trace=trace)
    assert classify(evidence).signature == "hang <- ordinary.waits_among_busy_threads"
    (main,) = evidence.processes
    assert (main.signal, main.fault) == ("SIGKILL", None) and "Fatal" not in main.python_stack


def test_time_spent_paused_is_neither_a_stall_nor_part_of_the_timeout():
    with started(ORDINARY, "steps_until_told", timeout=8, stall=3) as supervisor:
        wait_until((supervisor.folder / "work/under-way").exists)
        everyone = [supervisor.pid, *(each.pid for each in procfs.descendants(supervisor.pid))]
        for number, seconds in ((signal.SIGSTOP, 9), (signal.SIGCONT, 1)):
            for pid in everyone:
                with contextlib.suppress(ProcessLookupError):  # it was only passing through
                    os.kill(pid, number)
            time.sleep(seconds)
        (supervisor.folder / "work/finish").touch()
        assert classify(supervisor.evidence()).outcome == "pass"


def test_no_flood_of_errors_hides_a_later_one_of_another_sort():
    output = CappedOutput()
    flood = b"".join(b"ValueError: bad %x\n" % number for number in range(200_000))
    for piece in (flood, b"RuntimeError: CUDA out of memory\n", flood):
        output.add(piece)
    assert "CUDA out of memory" in output.text() and len(output.text()) < 200_000

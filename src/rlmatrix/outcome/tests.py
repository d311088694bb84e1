"""The verdict on a suite: pytest's own for each test, plus the crashes and hangs it cannot see."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from rlmatrix.model.evidence import Evidence, Process, TestRun
from rlmatrix.model.text import one_line, plural
from rlmatrix.model.verdict import FAILURES, Obstacle, Verdict
from rlmatrix.outcome import processes, race, signature
from rlmatrix.outcome.obstacles import obstacle_of

# Decides a program from its evidence. A test's part of the evidence is judged as a program is.
Judge = Callable[[Evidence], Verdict]
_SKIPPED = Verdict("skipped")
_NOT_REACHED = Verdict("not-run", lines=("pytest stopped before it got there",))
_REFUSED_BY_THE_SIMULATOR = re.compile("error: operation not supported|Error: needs a GPU")
_LINES_SHOWN = 5
_REASONS_SHOWN = 5
_NO_TESTS = 5  # pytest's exit status


def judge_suite(evidence: Evidence, judge: Judge) -> Verdict:
    """Return the verdict on a suite, with the outcome of each of its tests."""
    sessions = [*evidence.earlier_sessions, evidence]
    by_test = _judge_tests(sessions, judge)
    outside_tests = []
    for session in sessions:
        verdict = _judge_outside_tests(session, judge)
        if verdict:
            outside_tests.append(verdict)

    failures = _collect_failures(by_test, outside_tests, evidence)
    if failures:
        suite = replace(failures[0], later=tuple(failures[1:]))
    elif any(verdict.outcome == "pass" for verdict in by_test.values()):
        suite = Verdict("pass")
    else:
        suite = _explain_no_verdict(evidence, [*outside_tests, *by_test.values()])

    undecided = {
        test: verdict
        for test, verdict in by_test.items()
        if verdict is not _SKIPPED and verdict.reason
    }
    return replace(
        suite,
        notes=_collect_notes(failures, undecided),
        tests={test: verdict.outcome for test, verdict in by_test.items()},
        test_obstacles={test: obstacle_of(verdict) for test, verdict in undecided.items()},
    )


def _judge_tests(sessions: list[Evidence], judge: Judge) -> dict[str, Verdict]:
    """Return the verdict on each test that any session collected or ran."""
    by_test: dict[str, Verdict] = {}
    for session in sessions:
        for test in session.collected:
            by_test.setdefault(test, _NOT_REACHED)
        for run in session.tests or ():
            verdict = _judge_test(run, session, judge)
            if verdict:
                by_test[run.name] = verdict
    return by_test


def _collect_failures(
    by_test: dict[str, Verdict], outside_tests: list[Verdict], last_session: Evidence
) -> list[Verdict]:
    """Return every failure of a suite, in the order of FAILURES."""
    failures = [
        _name_after_test(verdict, test)
        for test, verdict in by_test.items()
        if verdict.outcome in FAILURES
    ]
    failures += [verdict for verdict in outside_tests if verdict.outcome in FAILURES]
    session_failure = _session_failure(last_session)
    if session_failure:
        failures.append(session_failure)
    return sorted(failures, key=lambda failure: FAILURES.index(failure.outcome))


def _collect_notes(failures: list[Verdict], undecided: dict[str, Verdict]) -> tuple[str, ...]:
    notes = []
    if any(race.NOTE in failure.notes for failure in failures):
        notes.append(race.NOTE)
    reasons = Counter(verdict.reason for verdict in undecided.values())
    for reason, count in reasons.most_common(_REASONS_SHOWN):
        notes.append(f"no verdict on {plural(count, 'test')}: {reason}")
    return tuple(notes)


def _name_after_test(verdict: Verdict, test: str) -> Verdict:
    """Return the verdict with the test's id as the `where` of its signature."""
    what, _ = signature.parts_of(verdict.signature or verdict.outcome)
    # Not by `compose`, which could cut two tests' ids down to one.
    return replace(verdict, signature=f"{what} <- {test}", later=())


def _judge_test(run: TestRun, session: Evidence, judge: Judge) -> Verdict | None:
    """Return the verdict on a test, or None for a file that was imported without trouble."""
    reason = run.not_run or _inherited_reason(run, session)
    if reason:
        return Verdict("not-run", lines=(reason,))
    part = _part_of(session, lambda at: _is_during(run, at))
    crash = _crash_in(part, judge)
    if crash:
        return crash
    if run.ended is None and session.stopped:
        stopped = replace(session.stopped, at=session.stopped.at - run.at)
        return judge(replace(part, stopped=stopped, processes=_with_exits_planned(part)))
    if run.ended is None:
        return _never_a_pass(judge(replace(part, errors=run.errors)))
    if run.status == "failed":
        return _never_a_pass(_judge_failed_test(run, part, judge))
    if run.status == "pass":
        return Verdict("pass")
    if run.status == "skipped":
        return _SKIPPED
    return None


def _is_during(run: TestRun, at: float) -> bool:
    end = math.inf if run.ended is None else run.ended
    return run.at <= at <= end


def _judge_failed_test(run: TestRun, part: Evidence, judge: Judge) -> Verdict:
    """Return the verdict on a test's own exception.

    Its workers' exceptions may be meant, and count only where its own is a mere symptom.
    """
    part = replace(part, output="")
    only_main = [process for process in part.processes if process.role == "main"]
    verdict = judge(replace(part, errors=run.errors[-1:], processes=only_main))
    if verdict.is_symptom:
        return judge(replace(part, errors=run.errors))
    return verdict


def _inherited_reason(run: TestRun, session: Evidence) -> str | None:
    """Return why an earlier test was not run, if the simulated GPU refused this one too.

    pytest raises a shared fixture's error again for each test that uses it.
    """
    if not run.errors or not _REFUSED_BY_THE_SIMULATOR.search(run.errors[-1].text):
        return None
    for other in reversed(session.tests or ()):
        if other.at < run.at and other.not_run:
            return other.not_run
    return None


def _never_a_pass(verdict: Verdict) -> Verdict:
    """Return the verdict on a test that is known not to have passed, or else a plain error."""
    if verdict.outcome in FAILURES or verdict.outcome == "environment":
        return verdict
    return Verdict("error", "pytest ended", ("the test ended pytest's own process",))


def _part_of(session: Evidence, is_within: Callable[[float], bool]) -> Evidence:
    """Return the evidence for some of a session's time, without any exceptions.

    Processes that ended at another time are there only as others' parents.
    """
    kept = []
    for process in session.processes:
        end = process.fault or process.ended
        if not end or is_within(end.at):
            kept.append(process)
        elif process.role == "main" or not process.role:
            kept.append(replace(process, ended=None, exit_error=None))
    has_victim = any(process.ended and processes.was_killed_unasked(process) for process in kept)
    return replace(
        session,
        processes=kept,
        errors=[],
        oom_kills=session.oom_kills if has_victim else 0,
        stopped=None,
        not_run=None,
        tests=None,
        early_reads=[at for at in session.early_reads if is_within(at)],
    )


def _with_exits_planned(part: Evidence) -> list[Process]:
    """Return the processes with every end but a crash taken as planned.

    A test may mean its workers to exit, or kill them.
    """
    return [
        replace(process, exit_was_planned=not _has_crashed(process, part))
        for process in part.processes
    ]


def _has_crashed(process: Process, part: Evidence) -> bool:
    if process.signal in processes.FAULTS or process.killed_for == "memory":
        return True
    return bool(part.oom_kills) and processes.was_killed_unasked(process)


def _crash_in(part: Evidence, judge: Judge) -> Verdict | None:
    """Return the verdict on a crash in this part of the evidence, if it has one that counts."""
    if not any(process.ended and _has_crashed(process, part) for process in part.processes):
        return None
    verdict = judge(replace(part, processes=_with_exits_planned(part)))
    is_crash = verdict.outcome in FAILURES or verdict.reason == processes.SIMULATOR_CRASHED
    return verdict if is_crash else None


def _judge_outside_tests(session: Evidence, judge: Judge) -> Verdict | None:
    """Return the verdict on a crash or a hang while pytest started or ended, if it had one."""
    runs = session.tests or ()
    part = _part_of(session, lambda at: not any(_is_during(run, at) for run in runs))
    if session.stopped and all(run.ended is not None for run in runs):
        return judge(replace(part, stopped=session.stopped, processes=_with_exits_planned(part)))
    return _crash_in(part, judge)


def _session_failure(session: Evidence) -> Verdict | None:
    """Return an error if pytest failed for a reason of its own, such as too little coverage."""
    test_statuses = {run.status for run in session.tests or ()}
    main = session.main_process
    exit_status = main.exit_code if main else None
    if not exit_status or "pass" not in test_statuses or "failed" in test_statuses:
        return None
    lines = session.output.strip().splitlines()[-_LINES_SHOWN:]
    return Verdict("error", f"pytest exit status {exit_status} with no test failed", tuple(lines))


def _explain_no_verdict(evidence: Evidence, parts: list[Verdict]) -> Verdict:
    """Return the verdict on a suite in which no test passed or failed."""

    def not_run(reason: str, obstacle: Obstacle) -> Verdict:
        return Verdict("not-run", lines=(reason,), obstacle=obstacle)

    for part in parts:
        if part is not _SKIPPED and part.reason:
            return not_run(part.reason, obstacle_of(part))
    if _SKIPPED in parts:
        return not_run("pytest skipped every test", "unsupported")
    if evidence.not_run:
        return not_run(evidence.not_run.reason, "trouble")
    for process in evidence.processes:
        if process.role == "main" and process.exit_code == _NO_TESTS:
            return not_run("pytest found no test that its arguments select", "broken")
    complaint = one_line(" ".join(_complaints(evidence.output)), 300)
    return not_run(f"pytest ran no test: {complaint}", "broken")


def _complaints(output: str) -> list[str]:
    """Return pytest's last two lines that report an error, or else its last line."""
    lines = output.strip().splitlines()
    errors = []
    for line in lines:
        is_error = line.startswith(("ERROR: ", "E  ")) or ": error: " in line
        if is_error and "usage: " not in line:
            errors.append(line)
    return errors[-2:] or lines[-1:]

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

Judge = Callable[[Evidence], Verdict]  # of a program, which a test's part of the evidence is
_SKIPPED = Verdict("skipped")
_NOT_REACHED = Verdict("not-run", lines=("pytest stopped before it got there",))
_REFUSED_BY_THE_SIMULATOR = re.compile("error: operation not supported|Error: needs a GPU")
_LINES_SHOWN = 5
_NO_TESTS = 5  # pytest's exit status


def of_suite(evidence: Evidence, judge: Judge) -> Verdict:
    sessions, tests = (*evidence.earlier_sessions, evidence), dict[str, Verdict]()
    for session in sessions:
        tests |= {name: _NOT_REACHED for name in session.collected if name not in tests}
        for run in session.tests or ():
            if verdict := _of_test(run, session, judge):
                tests[run.name] = verdict
    failures = [_named(each, name) for name, each in tests.items() if each.outcome in FAILURES]
    outside = [*filter(None, (_outside_tests(each, judge) for each in sessions))]
    failures += (each for each in outside if each.outcome in FAILURES)
    failures += filter(None, [_refusal(evidence)])
    failures.sort(key=lambda each: FAILURES.index(each.outcome))
    reasons = Counter(e.reason for e in tests.values() if e is not _SKIPPED and e.reason)
    if failures:
        whole = replace(failures[0], later=(*failures[1:],))
    elif any(each.outcome == "pass" for each in tests.values()):
        whole = Verdict("pass")
    else:
        whole = _why_none(evidence, [*outside, *tests.values()])
    notes = (f"no verdict on {plural(n, 'test')}: {why}" for why, n in reasons.most_common(5))
    outcomes = {name: verdict.outcome for name, verdict in tests.items()}
    of_races = dict.fromkeys(n for each in failures for n in each.notes if n == race.NOTE)
    obstacles = {
        name: obstacle_of(verdict)
        for name, verdict in tests.items()
        if verdict is not _SKIPPED and verdict.reason
    }
    return replace(whole, notes=(*of_races, *notes), tests=outcomes, test_obstacles=obstacles)


def _named(verdict: Verdict, test: str) -> Verdict:
    """Not by `compose`, which could cut two tests' ids down to one."""
    what, _ = signature.parts_of(verdict.signature or verdict.outcome)
    return replace(verdict, signature=f"{what} <- {test}", later=())


def _of_test(run: TestRun, session: Evidence, judge: Judge) -> Verdict | None:
    """None for a file that was imported without trouble."""
    end = math.inf if run.ended is None else run.ended
    during = _part_of(session, lambda at: run.at <= at <= end)
    if gap := run.not_run or _gap_inherited_by(run, session):
        return Verdict("not-run", lines=(gap,))
    if crash := _crash(during, judge):
        return crash
    if run.ended is None and session.stopped:
        stopped = replace(session.stopped, at=session.stopped.at - run.at)
        return judge(replace(during, stopped=stopped, processes=_without_exits(during)))
    if run.ended is None:
        return _never_a_pass(judge(replace(during, errors=run.errors)))
    if run.status != "failed":
        return {"pass": Verdict("pass"), "skipped": _SKIPPED}.get(run.status or "")
    # Its workers' exceptions may be meant, and count only where its own is a mere symptom.
    during, main = replace(during, output=""), [e for e in during.processes if e.role == "main"]
    own = judge(replace(during, errors=run.errors[-1:], processes=main))
    return _never_a_pass(judge(replace(during, errors=run.errors)) if own.is_symptom else own)


def _gap_inherited_by(run: TestRun, session: Evidence) -> str | None:
    """pytest raises a shared fixture's error again for each test that uses it."""
    if not any(_REFUSED_BY_THE_SIMULATOR.search(each.text) for each in run.errors[-1:]):
        return None
    earlier = (each.not_run for each in reversed(session.tests or ()) if each.at < run.at)
    return next(filter(None, earlier), None)


def _never_a_pass(verdict: Verdict) -> Verdict:
    if verdict.outcome in (*FAILURES, "environment"):
        return verdict
    return Verdict("error", "pytest ended", ("the test ended pytest's own process",))


def _part_of(session: Evidence, is_within: Callable[[float], bool]) -> Evidence:
    """Processes that ended at another time are there only as others' parents."""

    def seen(process: Process) -> Process | None:
        moment = process.fault or process.ended
        if not moment or is_within(moment.at):
            return process
        is_kept = process.role == "main" or not process.role
        return replace(process, ended=None, exit_error=None) if is_kept else None

    kept = [*filter(None, map(seen, session.processes))]
    kills = session.oom_kills * any(each.ended and _was_killed(each) for each in kept)
    part = replace(session, processes=kept, errors=[], oom_kills=kills)
    early_reads = [*filter(is_within, session.early_reads)]
    return replace(part, stopped=None, not_run=None, tests=None, early_reads=early_reads)


def _without_exits(part: Evidence) -> list[Process]:
    """A test may mean its workers to exit, or kill them."""
    return [replace(e, exit_was_planned=not _has_crashed(e, part)) for e in part.processes]


def _was_killed(process: Process) -> bool:
    is_meant = process.killed_for == "end" or processes.was_stopped(process)
    return process.signal == "SIGKILL" and not is_meant


def _has_crashed(process: Process, part: Evidence) -> bool:
    lacked_memory = process.killed_for == "memory" or (part.oom_kills and _was_killed(process))
    return process.signal in processes.FAULTS or bool(lacked_memory)


def _crash(part: Evidence, judge: Judge) -> Verdict | None:
    if not any(each.ended and _has_crashed(each, part) for each in part.processes):
        return None
    verdict = judge(replace(part, processes=_without_exits(part)))
    is_crash = verdict.outcome in FAILURES or verdict.reason == processes.SIMULATOR_CRASHED
    return verdict if is_crash else None


def _outside_tests(session: Evidence, judge: Judge) -> Verdict | None:
    """A crash or a hang while pytest starts or ends."""
    runs = session.tests or ()
    spans = [(each.at, math.inf if each.ended is None else each.ended) for each in runs]
    outside = _part_of(session, lambda at: not any(start <= at <= end for start, end in spans))
    if session.stopped and all(each.ended is not None for each in runs):
        return judge(replace(outside, stopped=session.stopped, processes=_without_exits(outside)))
    return _crash(outside, judge)


def _refusal(last: Evidence) -> Verdict | None:
    """pytest failed the session for a reason of its own, such as too little coverage."""
    statuses = {each.status for each in last.tests or ()}
    status = next((each.exit_code for each in last.processes if each.role == "main"), None)
    if not status or "pass" not in statuses or "failed" in statuses:
        return None
    lines = last.output.strip().splitlines()[-_LINES_SHOWN:]
    return Verdict("error", f"pytest exit status {status} with no test failed", (*lines,))


def _why_none(evidence: Evidence, parts: list[Verdict]) -> Verdict:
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
    if any(each.role == "main" and each.exit_code == _NO_TESTS for each in evidence.processes):
        return not_run("pytest found no test that its arguments select", "broken")
    complaint = one_line(" ".join(_complaints(evidence.output)), 300)
    return not_run(f"pytest ran no test: {complaint}", "broken")


def _complaints(output: str) -> list[str]:
    lines = output.strip().splitlines()
    errors = [each for each in lines if each.startswith(("ERROR: ", "E  ")) or ": error: " in each]
    return [each for each in errors if "usage: " not in each][-2:] or lines[-1:]

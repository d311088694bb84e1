"""The one function that decides a trial: what happened decides, and words only say which kind."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rlmatrix.model.evidence import Error, Evidence, Moment, Process
from rlmatrix.model.verdict import FAILURES, Verdict
from rlmatrix.outcome import (
    collectors,
    contexts,
    growth,
    hangs,
    logs,
    processes,
    race,
    tests,
    tracebacks,
)
from rlmatrix.outcome.processes import Failure
from rlmatrix.outcome.rules import KILLED

_SECONDS_TO_PASS_ON = 5
_MOST_NOTES = 5
_LAST_LINES = 3


class Handled(NamedTuple):
    """A failure in a program that the workload ran, and whose status the workload read."""

    failure: Failure
    program: Process  # whose status told of it: the process that failed, or an ancestor


def classify(evidence: Evidence) -> Verdict:
    """Return the verdict on a trial."""
    if evidence.tests is not None:
        return tests.judge_suite(evidence, classify)
    counted, handled = _split_failures(evidence)
    cause = _first_cause(counted)
    if evidence.not_run and (not cause or cause.verdict.is_symptom):
        return Verdict("not-run", lines=(evidence.not_run.reason,))
    if cause:
        cause = _explain(cause, counted, handled, evidence)
        verdict = replace(cause.verdict, step=cause.when.step)
    else:
        verdict = _judge_without_failure(evidence)
    survived = [failure for failure, _ in handled if failure is not cause]
    notes = _collect_notes(verdict, survived, evidence)
    later = _later_failures(verdict, counted, evidence)
    return race.mark(replace(verdict, notes=notes, later=later), evidence)


def _split_failures(evidence: Evidence) -> tuple[list[Failure], list[Handled]]:
    """Return the failures that count and those that were handled, the earliest first."""
    by_pid = {process.pid: process for process in evidence.processes}
    counted = []
    handled = []
    for failure in sorted(_failures(evidence, by_pid), key=lambda failure: failure.when.at):
        program = _failed_program_around(failure.process, by_pid)
        if program:
            handled.append(Handled(failure, program))
        elif not evidence.not_run or failure.when.at < evidence.not_run.at:
            counted.append(failure)
    return counted, handled


def _failures(evidence: Evidence, by_pid: dict[int, Process]) -> Iterator[Failure]:
    """Yield the failures of every process, and a kill for memory whose victim was not seen."""
    errors_by_pid: dict[int, list[Error]] = {pid: [] for pid in by_pid}
    for error in evidence.errors:
        if not evidence.stopped or error.at <= evidence.stopped.at:
            errors_by_pid.setdefault(error.pid, []).append(error)
    for pid, errors in errors_by_pid.items():
        yield from processes.failures_of(by_pid.get(pid, Process(pid=pid)), errors, evidence)
    has_victim = any(processes.was_killed_unasked(process) for process in by_pid.values())
    if evidence.oom_kills and evidence.contained and not has_victim:
        when = Moment(at=evidence.seconds, step=evidence.step)
        unseen = Process(pid=0, unnoticed=True)
        yield Failure(unseen, when, processes.killed_for_memory("a process"))


def _failed_program_around(process: Process, by_pid: dict[int, Process]) -> Process | None:
    """Return the outermost program that the workload ran, and heard to have failed.

    Only this process and its ancestors are considered.
    """
    program = None
    visited: set[int] = set()
    current: Process | None = process
    while current and current.pid not in visited:
        visited.add(current.pid)
        was_ended = current.killed_for == "end" or processes.was_stopped(current)
        is_watched_program = not current.role and not current.unnoticed
        if is_watched_program and not was_ended and current.exit_code != 0:
            program = current
        current = by_pid.get(current.parent or 0)
    return program


def _first_cause(failures: list[Failure]) -> Failure | None:
    """Return the earliest failure.

    However, a symptom hides no cause, and `environment` hides no failure.
    """
    has_lost_worker = any(
        failure.is_bare and failure.process.role != "main" for failure in failures
    )

    def rank(failure: Failure) -> int:
        verdict = failure.verdict
        if verdict.is_symptom:
            return 3 if verdict.outcome == "error" else 2
        if verdict.outcome == "environment":
            return 4 if has_lost_worker else 1
        return 0

    return min(failures, key=rank, default=None)


def _explain(
    cause: Failure, counted: list[Failure], handled: list[Handled], evidence: Evidence
) -> Failure:
    """Return the failure behind a symptom, and add the last output to a script's bare status."""
    if cause.verdict.is_symptom:
        passed_on = _failure_passed_on(counted, handled, evidence)
        cause = passed_on or _explain_from_output(cause, handled, evidence)
    if cause.is_bare and cause.process.role == "main":
        cause = _add_last_output(cause, evidence)
    return cause


def _failure_passed_on(
    symptoms: list[Failure], handled: list[Handled], evidence: Evidence
) -> Failure | None:
    """Return a child's failure that was not handled after all, since its parent then failed."""
    for symptom in symptoms:
        child = _child_that_just_ended(symptom, evidence)
        if not child:
            continue
        cause = _first_cause([failure for failure, program in handled if program is child])
        has_its_status = symptom.process.exit_code in processes.statuses_of(child)
        if cause and (not symptom.is_bare or has_its_status):
            return cause
    return None


def _child_that_just_ended(symptom: Failure, evidence: Evidence) -> Process | None:
    """Return the last program that the symptom's process ran, if it ended at about that time."""
    parent = symptom.process
    ends = []
    for child in evidence.processes:
        is_its_program = child.parent == parent.pid and not child.role
        if not is_its_program or not child.ended or child.left_behind:
            continue
        # multiprocessing's own programs end after their parent does.
        if not parent.ended or child.ended.at <= parent.ended.at:
            ends.append((child.ended.at, child.pid, child))
    if not ends:
        return None
    ended_at, _, last_child = max(ends)
    if abs(ended_at - symptom.when.at) > _SECONDS_TO_PASS_ON:
        return None
    return last_child


def _explain_from_output(symptom: Failure, handled: list[Handled], evidence: Evidence) -> Failure:
    """Return the symptom with the verdict on what was printed, if that says more.

    Only now does the output count: something did fail, and nothing recorded says why.
    """
    printed = _choose_printed(_printed_failures(symptom, handled, evidence))
    if not printed:
        return symptom
    verdict = printed.verdict
    would_hide_a_worker = verdict.outcome == "environment" and symptom.process.role != "main"
    says_no_more = verdict.is_symptom and symptom.verdict.outcome != "error"
    if would_hide_a_worker or says_no_more:
        return symptom
    return replace(symptom, verdict=verdict)


def _printed_failures(
    symptom: Failure, handled: list[Handled], evidence: Evidence
) -> list[logs.Found]:
    """Return the failures in the output that could be behind a symptom."""
    in_output = logs.failures_in(tracebacks.lines_of(evidence.output))
    # A script that ends with a bare status caught the exceptions after which it went on.
    caught_until = 0
    if symptom.is_bare and symptom.process.role == "main":
        caught_until = max((printed.end for printed in in_output if printed.went_on), default=0)
    handled_outcomes = {failure.verdict.outcome for failure, _ in handled}
    candidates = []
    for printed in in_output:
        was_caught = printed.has_traceback and printed.start < caught_until
        was_handled = printed.verdict.outcome in handled_outcomes
        is_guessed_kill = printed.verdict.signature == KILLED and printed.verdict.is_symptom
        if not (was_caught or was_handled or is_guessed_kill):
            candidates.append(printed)
    return candidates


def _choose_printed(candidates: list[logs.Found]) -> logs.Found | None:
    """Return the one that ended the run, or else the last that has a kind."""
    cause = logs.cause_among(candidates)
    if cause:
        is_final = not cause.went_on and not cause.verdict.is_symptom
        if is_final or cause.verdict.outcome != "error":
            return cause
    for printed in reversed(candidates):
        if printed.verdict.outcome not in ("error", "environment"):
            return printed
    return None


def _add_last_output(cause: Failure, evidence: Evidence) -> Failure:
    """Add the output's last lines to a bare status: a script has usually just printed why."""
    if not (cause.verdict.signature or "").startswith("exit status"):
        return cause
    printed = [line for line in tracebacks.lines_of(evidence.output) if line.strip()]
    last_lines = [f"it printed: {line.strip()}" for line in printed[-_LAST_LINES:]]
    verdict = replace(cause.verdict, lines=(*cause.verdict.lines, *last_lines))
    return replace(cause, verdict=verdict)


def _judge_without_failure(evidence: Evidence) -> Verdict:
    """Return the verdict on a trial in which no process failed."""
    if evidence.stopped:
        return hangs.judge_stop(evidence, evidence.stopped)
    main = evidence.main_process
    if main and (main.exit_code == 0 or processes.was_stopped(main)):
        silent_failure = collectors.breach_in(evidence) or contexts.leak_in(evidence)
        return silent_failure or Verdict("pass", step=evidence.step)
    return Verdict("not-run", lines=("the evidence does not show how the workload ended",))


def _later_failures(
    first: Verdict, failures: list[Failure], evidence: Evidence
) -> tuple[Verdict, ...]:
    """Return the failures that the first must not hide, one of each kind.

    They are a crash, any named kind after a plain exception, and a collector's breach. Whatever
    else follows a failure is usually its effect.
    """
    by_kind: dict[str, Verdict] = {}
    for failure in failures:
        if failure.verdict.is_symptom:
            continue
        kind = _kind_of(failure.verdict)
        is_named = kind not in ("error", "environment")
        if kind in ("segfault", "crash") or (first.outcome == "error" and is_named):
            by_kind.setdefault(kind, failure.verdict)
    later = [verdict for kind, verdict in by_kind.items() if kind != _kind_of(first)]
    breach = collectors.breach_in(evidence)
    if breach and first.outcome in FAILURES and first.outcome != breach.outcome:
        later.append(breach)
    return tuple(later)


def _kind_of(verdict: Verdict) -> str:
    """Return the outcome, or "crash" for a fatal signal that has no outcome of its own."""
    is_crash = (verdict.signature or "").startswith(processes.FAULTS)
    if is_crash and verdict.outcome == "error":
        return "crash"
    return verdict.outcome


def _collect_notes(
    verdict: Verdict, survived: list[Failure], evidence: Evidence
) -> tuple[str, ...]:
    """Return the first few notes on a trial, each once."""
    notes = list(_notes_on_processes(survived, evidence))
    notes += collectors.notes_on(evidence)
    if verdict.outcome == "pass":
        notes += growth.notes_on(evidence)
    return tuple(dict.fromkeys(notes))[:_MOST_NOTES]


def _notes_on_processes(survived: list[Failure], evidence: Evidence) -> Iterator[str]:
    for failure in survived:
        process = failure.process
        if process.signal and failure.when in (process.fault, process.ended):
            name = failure.verdict.signature or process.signal
            yield f"a child process crashed, and the program handled it: {name}"
    for process in evidence.processes:
        if process.role == "main" and process.ended_its_group and processes.was_stopped(process):
            yield f"the program ended itself with {process.signal or ', '.join(process.received)}"

"""The one function that decides a trial: what happened decides, and words only say which kind."""

from collections.abc import Iterator
from dataclasses import replace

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

_SECONDS_TO_PASS_ON, _MOST_NOTES, _LAST_LINES = 5, 5, 3
Handled = tuple[Failure, Process]  # with the process whose status told of it


def classify(evidence: Evidence) -> Verdict:
    if evidence.tests is not None:
        return tests.of_suite(evidence, classify)
    by_pid = {process.pid: process for process in evidence.processes}
    counted, handled = list[Failure](), list[Handled]()
    for failure in sorted(_failures(evidence, by_pid), key=lambda each: each.when.at):
        if probe := _probe_around(failure.process, by_pid):
            handled.append((failure, probe))
        elif not evidence.not_run or failure.when.at < evidence.not_run.at:
            counted.append(failure)
    cause = _first_cause(counted)
    if evidence.not_run and (not cause or cause.verdict.is_symptom):
        return Verdict("not-run", lines=(evidence.not_run.reason,))
    if cause and cause.verdict.is_symptom:
        cause = _passed_on(counted, handled, evidence) or _as_printed(cause, handled, evidence)
    if cause and cause.is_bare and cause.process.role == "main":
        cause = _with_its_last_words(cause, evidence)
    verdict = replace(cause.verdict, step=cause.when.step) if cause else _without_failure(evidence)
    notes = dict.fromkeys(_notes([each for each, _ in handled if each is not cause], evidence))
    notes |= dict.fromkeys(collectors.notes_on(evidence))
    if verdict.outcome == "pass":
        notes |= dict.fromkeys(growth.notes_on(evidence))
    later = _later(verdict, counted)
    breach = collectors.breach_in(evidence)
    if breach and verdict.outcome in FAILURES and verdict.outcome != breach.outcome:
        later += (breach,)
    verdict = replace(verdict, notes=(*notes,)[:_MOST_NOTES], later=later)
    return race.marked(verdict, evidence)


def _later(first: Verdict, failures: list[Failure]) -> tuple[Verdict, ...]:
    """A crash, or after a plain exception any named kind. Whatever else follows a failure is
    usually its effect."""

    def kind(verdict: Verdict) -> str:
        is_crash = (verdict.signature or "").startswith(processes.FAULTS)
        return "crash" if is_crash and verdict.outcome == "error" else verdict.outcome

    found: dict[str, Verdict] = {}
    for each in (failure.verdict for failure in failures if not failure.verdict.is_symptom):
        is_named = kind(each) not in ("error", "environment")
        if kind(each) in ("segfault", "crash") or (first.outcome == "error" and is_named):
            found.setdefault(kind(each), each)
    return tuple(each for name, each in found.items() if name != kind(first))


def _failures(evidence: Evidence, by_pid: dict[int, Process]) -> Iterator[Failure]:
    errors: dict[int, list[Error]] = {pid: [] for pid in by_pid}
    for error in evidence.errors:
        if not evidence.stopped or error.at <= evidence.stopped.at:
            errors.setdefault(error.pid, []).append(error)
    for pid, raised in errors.items():
        yield from processes.failures_of(by_pid.get(pid, Process(pid=pid)), raised, evidence)
    victims = (p for p in by_pid.values() if p.signal == "SIGKILL" and p.killed_for != "end")
    if evidence.oom_kills and evidence.contained and all(map(processes.was_stopped, victims)):
        when = Moment(at=evidence.seconds, step=evidence.step)
        unseen = Process(pid=0, unnoticed=True)
        yield Failure(unseen, when, processes.killed_for_memory("a process"))


def _probe_around(process: Process, by_pid: dict[int, Process]) -> Process | None:
    """It or its ancestor, if that is a program which the workload ran, and heard to have failed."""
    found, seen = None, set[int]()
    current: Process | None = process
    while current and current.pid not in seen:
        seen.add(current.pid)
        was_ended = current.killed_for == "end" or processes.was_stopped(current)
        if not (current.role or current.unnoticed or was_ended) and current.exit_code != 0:
            found = current
        current = by_pid.get(current.parent or 0)
    return found


def _first_cause(failures: list[Failure]) -> Failure | None:
    """The earliest, except that a symptom hides no cause, and `environment` hides no failure."""
    has_lost_worker = any(each.is_bare and each.process.role != "main" for each in failures)

    def rank(failure: Failure) -> int:
        verdict = failure.verdict
        if verdict.is_symptom:
            return 2 if verdict.outcome != "error" else 3
        return 0 if verdict.outcome != "environment" else 4 if has_lost_worker else 1

    return min(failures, key=rank, default=None)


def _passed_on(
    symptoms: list[Failure], handled: list[Handled], evidence: Evidence
) -> Failure | None:
    """A child's failure was not handled after all if its parent then failed for want of it."""
    for symptom in symptoms:
        parent = symptom.process
        children = (p for p in evidence.processes if p.parent == parent.pid and not p.role)
        ends = [(p.ended.at, p.pid, p) for p in children if p.ended and not p.left_behind]
        # multiprocessing's own programs end after their parent does.
        ends = [each for each in ends if not parent.ended or each[0] <= parent.ended.at]
        if not ends or abs((last := max(ends))[0] - symptom.when.at) > _SECONDS_TO_PASS_ON:
            continue
        cause = _first_cause([each for each, probe in handled if probe is last[2]])
        if cause and (not symptom.is_bare or parent.exit_code in processes.status_of(last[2])):
            return cause
    return None


def _as_printed(symptom: Failure, handled: list[Handled], evidence: Evidence) -> Failure:
    """Only now does the output count: something did fail, and nothing recorded says why."""
    known = {each.verdict.outcome for each, _ in handled}
    printed = logs.failures_in(tracebacks.lines_of(evidence.output))
    if symptom.is_bare and symptom.process.role == "main":  # it caught those, and got over them
        since = max((each.end for each in printed if each.went_on), default=0)
        printed = [each for each in printed if not (each.has_traceback and each.start < since)]
    found = [
        each
        for each in printed
        if each.verdict.outcome not in known
        and not (each.verdict.signature == KILLED and each.verdict.is_symptom)
    ]
    last = logs.cause_among(found)
    earlier = (f for f in reversed(found) if f.verdict.outcome not in ("error", "environment"))
    if not last or last.verdict.outcome == "error":
        is_final = last and not last.went_on and not last.verdict.is_symptom
        last = last if is_final else next(earlier, None)
    is_excuse = last and last.verdict.outcome == "environment" and symptom.process.role != "main"
    if not last or is_excuse or (last.verdict.is_symptom and symptom.verdict.outcome != "error"):
        return symptom
    return replace(symptom, verdict=last.verdict)


def _with_its_last_words(cause: Failure, evidence: Evidence) -> Failure:
    """A script that ends with a bare status has usually just printed why."""
    if not (cause.verdict.signature or "").startswith("exit status"):
        return cause
    printed = [line for line in tracebacks.lines_of(evidence.output) if line.strip()]
    last = [f"it printed: {line.strip()}" for line in printed[-_LAST_LINES:]]
    return replace(cause, verdict=replace(cause.verdict, lines=(*cause.verdict.lines, *last)))


def _without_failure(evidence: Evidence) -> Verdict:
    if evidence.stopped:
        return hangs.of_stop(evidence, evidence.stopped)
    main = next((each for each in evidence.processes if each.role == "main"), None)
    if main and (main.exit_code == 0 or processes.was_stopped(main)):
        silent = collectors.breach_in(evidence) or contexts.leak_in(evidence)
        return silent or Verdict("pass", step=evidence.step)
    return Verdict("not-run", lines=("the evidence does not show how the workload ended",))


def _notes(handled: list[Failure], evidence: Evidence) -> Iterator[str]:
    for failure in handled:
        if failure.process.signal and failure.when in (
            failure.process.fault,
            failure.process.ended,
        ):
            name = failure.verdict.signature or failure.process.signal
            yield f"a child process crashed, and the program handled it: {name}"
    for main in (each for each in evidence.processes if each.role == "main"):
        if main.ended_its_group and processes.was_stopped(main):
            yield f"the program ended itself with {main.signal or ', '.join(main.received)}"

"""The one function that decides a trial."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlmatrix.model.evidence import Error, Evidence, Frame, Moment, Process, Stop
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import messages, signature

_FAULTS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")
_STOPS = ("SIGTERM", "SIGINT", "SIGKILL")
_NATIVE_FRAMES_SHOWN, _PYTHON_LINES_SHOWN = 6, 7
Dated = tuple[Moment, Verdict]


def classify(evidence: Evidence) -> Verdict:
    failures = sorted(_failures(evidence), key=lambda failure: failure[0].at)
    gave_up = evidence.not_run
    if gave_up:
        failures = [failure for failure in failures if failure[0].at < gave_up.at]
    verdicts = [replace(verdict, step=moment.step) for moment, verdict in failures]
    cause = messages.first_cause(verdicts)
    if gave_up and (not cause or cause.is_symptom):
        return Verdict("not-run", lines=(gave_up.reason,))
    if cause and cause.is_symptom:
        # Only now does the output count: something did fail, and nothing recorded says why.
        printed = [replace(each, step=cause.step) for each in messages.failures_in(evidence.output)]
        cause = messages.first_cause([*verdicts, *printed])
    return cause or _without_failure(evidence)


def _without_failure(evidence: Evidence) -> Verdict:
    if evidence.stopped:
        return _at_the_deadline(evidence, evidence.stopped)
    if any(process.role == "main" and process.exit_code == 0 for process in evidence.processes):
        return Verdict("pass", step=evidence.step)
    return Verdict("not-run", lines=("the evidence does not show how the workload ended",))


def _failures(evidence: Evidence) -> Iterator[Dated]:
    processes = {process.pid: process for process in evidence.processes}
    for error in evidence.errors:
        process = processes.get(error.pid, Process(pid=error.pid))
        too_late = evidence.stopped and error.at > evidence.stopped.at
        if not too_late and (verdict := _raised(error, process)):
            yield error, verdict
    for process in evidence.processes:
        if process.ended and process.killed_for != "end" and not process.exit_was_planned:
            yield from _bad_end(process, process.ended, evidence)
    if evidence.oom_kills and evidence.contained:
        # Late, so that it decides only where the victim itself was not seen.
        yield Moment(at=evidence.seconds, step=evidence.step), _killed_for_memory("a process")


def _raised(error: Error, process: Process) -> Verdict | None:
    last_lines = tuple(error.text.splitlines()[-3:])
    verdict = messages.read_log(error.text) or Verdict("error", "exception", last_lines)
    is_interruption = verdict.is_symptom or "\nKeyboardInterrupt" in error.text
    signals = _STOPS if is_interruption else ("SIGTERM", "SIGKILL")
    # A helper that fails makes the trial give up, and is no finding.
    if process.role == "helper" or _was_told_to_stop(process, error.at, signals):
        return None
    if error.ignored:  # destructors fail all the time at exit, but not in these ways
        is_gpu_fault = verdict.outcome in ("cuda-error", "gpu-oom")
        return verdict if is_gpu_fault and "driver shutting down" not in error.text else None
    if not process.role and verdict.outcome in ("error", "environment"):
        # A program that the workload ran, perhaps only to see whether it works.
        return replace(verdict, outcome="error", is_symptom=True)
    return verdict


def _was_told_to_stop(process: Process, before: float, signals: Sequence[str] = _STOPS) -> bool:
    """Parents end their workers with signals in a normal shutdown."""
    stops = (at for name, at in process.received.items() if name in signals)
    return process.role != "main" and any(at <= before for at in stops)


def _bad_end(process: Process, ended: Moment, evidence: Evidence) -> Iterator[Dated]:
    if process.role == "helper":
        return
    if process.signal in _FAULTS:
        yield process.fault or ended, _crash(process, process.signal, evidence.output)
    elif process.killed_for == "memory":
        yield ended, _killed_for_memory(process.label)
    elif _was_told_to_stop(process, ended.at):
        return
    elif process.signal == "SIGKILL" and evidence.oom_kills:
        yield ended, _killed_for_memory(process.label)
    elif not process.role:
        return  # a program that the workload ran, whose status is the workload's to judge
    elif process.signal:
        line = f"{process.label} was killed by {process.signal}"
        yield ended, Verdict("error", f"killed by {process.signal}", (line,), is_symptom=True)
    elif process.exit_code:
        who = "exit" if process.role == "main" else "worker exit"
        line = f"{process.label} exited with status {process.exit_code}"
        yield ended, Verdict("error", f"{who} status {process.exit_code}", (line,), is_symptom=True)


def _killed_for_memory(who: str) -> Verdict:
    return Verdict("host-oom", "killed for memory", (f"{who} was killed for lack of memory",))


def _crash(process: Process, signal: str, output: str) -> Verdict:
    fault = process.fault if process.fault and process.fault.signal == signal else None
    frames = fault.frames if fault else []
    if frames and frames[0].library == "libsimgpu.so":
        return Verdict("not-run", lines=("needs a GPU: the simulated one crashed",))
    outcome, what = "error", signal + signature.native_place(signal, frames)
    if signal == "SIGSEGV":
        outcome = "segfault"
    elif signal == "SIGBUS" and (not fault or (fault.mapping or "/dev/shm").startswith("/dev/shm")):
        outcome, what = "shm", signal  # which library touched the page first is chance
    address = f" at address {fault.address:#x}" if fault and fault.address is not None else ""
    lines = (f"{process.label} got {signal}{address}", *_stacks(process, frames, crashed=True))
    name = signature.compose(what, signature.place_in_dump(process.python_stack, crashed=True))
    verdict = Verdict(outcome, name, lines)
    if signal != "SIGABRT":
        return verdict
    # C++ prints the uncaught exception and then aborts, and only the message says what it was.
    printed = re.findall(r"terminate called .*(?:\n\s*what\(\):.*)?", output)
    told = messages.read_log("\n".join(printed))
    return replace(told, lines=(*told.lines, *lines)) if told else verdict


def _stacks(process: Process, frames: list[Frame], crashed: bool) -> list[str]:
    python = signature.thread_of(process.python_stack or "", crashed).strip().splitlines()
    return [
        *(f"  {each}" for each in frames[:_NATIVE_FRAMES_SHOWN]),
        *python[1:_PYTHON_LINES_SHOWN],
    ]


def _at_the_deadline(evidence: Evidence, stop: Stop) -> Verdict:
    if stop.reports_progress and not stop.stalled:
        reason = "still working when its time ran out, so not a hang; raise `timeout`"
        return Verdict("not-run", lines=(reason,))
    main = next(process for process in evidence.processes if process.role == "main")
    what = f"hang in {stop.phase}" if stop.phase else "hang"
    waited = (
        f"no progress for {stop.silent_for:.0f} s"
        if stop.reports_progress
        else f"no end after {stop.at:.0f} s"
    )
    stacks = _stacks(main, next(iter(main.native_stacks), []), crashed=False)
    name = signature.compose(what, signature.place_in_dump(main.python_stack, crashed=False))
    return Verdict("hang", name, (f"{waited}; {main.label} was in", *stacks), stop.step)

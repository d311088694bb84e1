"""What each process's exceptions and end amount to, and whether the program meant or handled it."""

import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rlmatrix.model.evidence import Error, Evidence, Fault, Frame, Moment, Process
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import exceptions, logs, signature
from rlmatrix.outcome.rules import KILLED, NO_GPU

FAULTS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")
SIMULATOR_CRASHED = "needs a GPU: the simulated one crashed"
_UNCAUGHT = re.compile(r"terminate called (?!recursively).*(?:\n\s*what\(\):.*)?")
_NATIVE_FRAMES_SHOWN = 6
_PYTHON_LINES_SHOWN = 7
# A program pauses, resumes and notifies with other signals, and what follows those is no answer.
_ASK_TO_STOP = ("SIGTERM", "SIGINT", "SIGQUIT")
_SECONDS_TO_OBEY = 2


@dataclass(frozen=True)
class Failure:
    """One exception or bad end of a process."""

    process: Process
    when: Moment
    verdict: Verdict
    is_bare: bool = False  # an end that nothing explains


def failures_of(process: Process, errors: list[Error], evidence: Evidence) -> Iterator[Failure]:
    """Yield the failures of a process: its exceptions, and then its end."""
    if process.role == "helper":  # rlmatrix's own, whose failure is no finding
        return
    end_was_meant = process.killed_for == "end" or process.exit_was_planned
    ended = None if end_was_meant else process.ended
    if process.exit_error and ended and process.exit_code != 0:
        errors = [*errors, process.exit_error]
    raised = _failures_raised(process, errors, evidence)
    yield from raised
    if not ended:
        return
    lacked_memory = process.killed_for == "memory" or (
        process.signal == "SIGKILL" and evidence.oom_kills
    )
    if was_stopped(process):
        if process.role == "main" and not process.ended_its_group and not raised:
            yield Failure(process, ended, _judge_cut_short(process), is_bare=True)
    elif process.signal in FAULTS:
        yield Failure(process, process.fault or ended, _judge_crash(process, evidence))
    elif lacked_memory:
        yield Failure(process, ended, killed_for_memory(process.label))
    elif process.role and process.exit_code != 0 and not raised:
        # The status of a process without a role is its parent's affair.
        yield Failure(process, ended, _judge_bare_end(process), is_bare=True)


def was_stopped(process: Process) -> bool:
    """Return whether its end was the answer to a signal that the program itself sent."""
    if process.signal:  # a handler may have survived the signal that was sent, but not a fault
        is_real_fault = process.fault and process.fault.address is not None
        return process.signal in process.received and not is_real_fault
    if not process.ended or not process.exit_code:
        return False
    for name, received_at in process.received.items():
        has_its_status = process.exit_code == 128 + _signal_number(name)
        exited_in_its_handler = process.exit_error and process.exit_error.signal == name
        obeyed = name in _ASK_TO_STOP and 0 <= process.ended.at - received_at < _SECONDS_TO_OBEY
        if has_its_status or exited_in_its_handler or obeyed:
            return True
    return False


def was_killed_unasked(process: Process) -> bool:
    """Return whether it got a SIGKILL that neither the program nor the trial's end explains."""
    return process.signal == "SIGKILL" and process.killed_for != "end" and not was_stopped(process)


def statuses_of(process: Process) -> set[int]:
    """Return its exit status, or those with which a parent passes its signal on."""
    if not process.signal:
        return {process.exit_code or 0}
    number = _signal_number(process.signal)
    return {128 + number, 256 - number}


def _signal_number(name: str) -> int:
    return getattr(signal, name, 0)


def _failures_raised(process: Process, errors: list[Error], evidence: Evidence) -> list[Failure]:
    failures = []
    for error in errors:
        if not error.text:
            continue
        verdict = _judge_error(error, process)
        if not _is_harmless(verdict, error, process):
            verdict = _allow_for_the_parent(verdict, error, process, evidence)
            failures.append(Failure(process, error, verdict))
    return failures


def _judge_error(error: Error, process: Process) -> Verdict:
    verdict = exceptions.judge_traceback(error.text, error.types)
    if error.text.startswith("SystemExit") and verdict.outcome in ("error", "environment"):
        bare_end = _judge_bare_end(process)
        headline = error.text.partition("\n")[0]
        verdict = replace(bare_end, lines=(*bare_end.lines, headline), is_symptom=False)
    if verdict.signature == KILLED:  # a guess from words, where the evidence knows
        verdict = replace(verdict, outcome="error", signature="a child was killed by SIGKILL")
    return verdict


def _is_harmless(verdict: Verdict, error: Error, process: Process) -> bool:
    """Return whether an exception only comes with being stopped, or with exiting."""
    # Being stopped unwinds a process, and it may find its parent's pipe closed on the way.
    signals_so_far = [name for name, at in process.received.items() if at <= error.at]
    is_unwinding = error.signal in signals_so_far and verdict.outcome == "error"
    is_stopping = any(name in _ASK_TO_STOP or was_stopped(process) for name in signals_so_far)
    if is_unwinding or (verdict.is_symptom and is_stopping and process.role != "main"):
        return True
    if error.ignored:  # destructors fail all the time at exit, but not with a fault of the GPU
        is_gpu_fault = verdict.outcome in ("cuda-error", "gpu-oom")
        return not is_gpu_fault or "driver shutting down" in error.text
    return False


def _allow_for_the_parent(
    verdict: Verdict, error: Error, process: Process, evidence: Evidence
) -> Verdict:
    """Return `child-cuda` where only a child cannot reach the GPU: that is not the host's fault."""
    what, where = signature.parts_of(verdict.signature or "")
    parents = [other for other in evidence.processes if other.pid == process.parent]
    if what != NO_GPU or not parents:
        return verdict
    was_forked = process.command == parents[0].command
    after_the_frames = error.text.rstrip().rpartition("\n  ")[2]
    if was_forked and "initialization" in after_the_frames:
        what = "CUDA after fork"
    elif evidence.context_holders and not process.took_context:
        what = f"{NO_GPU} in a child"
    else:
        return verdict
    return replace(verdict, outcome="child-cuda", signature=signature.compose(what, where))


def _judge_bare_end(process: Process) -> Verdict:
    """Return the verdict on an end that has nothing but a signal or a status."""
    if process.signal:
        name = f"killed by {process.signal}"
        line = f"{process.label} was killed by {process.signal}"
    else:
        kind = "exit" if process.role == "main" else "worker exit"
        name = f"{kind} status {process.exit_code}"
        line = f"{process.label} exited with status {process.exit_code}"
    return Verdict("error", name, (line,), is_symptom=True)


def _judge_cut_short(script: Process) -> Verdict:
    """Return the verdict on a script that one of its own threads or children ended."""
    name = script.signal or ", ".join(script.received)
    line = f"{script.label} was ended by {name} from the program itself, as a watchdog does"
    return Verdict("error", f"ended by its own {name}", (line,), is_symptom=True)


def killed_for_memory(who: str) -> Verdict:
    return Verdict("host-oom", KILLED, (f"{who} was killed for lack of memory",))


def _judge_crash(process: Process, evidence: Evidence) -> Verdict:
    """Return the verdict on a process that one of FAULTS ended."""
    fault = process.fault
    frames = fault.frames if fault else []
    if frames and frames[0].library == "libsimgpu.so":
        return Verdict("not-run", lines=(SIMULATOR_CRASHED,))
    headline = f"{process.label} got {process.signal}"
    if fault and fault.address is not None:
        headline += f" at address {fault.address:#x}"
    lines = (headline, *stack_lines(process, frames, crashed=True))
    outcome, what = _name_crash(process.signal or "", fault)
    where = signature.place_in_dump(process.python_stack, crashed=True)
    verdict = Verdict(outcome, signature.compose(what, where), lines)

    uncaught = _uncaught_message(process, evidence) if process.signal == "SIGABRT" else None
    if not uncaught:
        return verdict
    from_message = logs.read_log(uncaught)
    if from_message:
        return replace(from_message, lines=(*lines, *from_message.lines))
    return replace(verdict, lines=(*lines, *uncaught.splitlines()))


def _name_crash(signal_name: str, fault: Fault | None) -> tuple[str, str]:
    """Return a crash's outcome, and what its signature says has failed."""
    if signal_name == "SIGSEGV" and fault and fault.overflow_in:
        return "segfault", f"SIGSEGV stack overflow in {signature.library(fault.overflow_in)}"
    may_be_in_shm = not fault or not fault.mapping or fault.mapping.startswith("/dev/shm")
    if signal_name == "SIGBUS" and may_be_in_shm:
        return "shm", signal_name  # which library touched the page first is chance
    outcome = "segfault" if signal_name == "SIGSEGV" else "error"
    frames = fault.frames if fault else []
    return outcome, signal_name + signature.native_place(signal_name, frames)


def _uncaught_message(process: Process, evidence: Evidence) -> str | None:
    """Return what C++ printed of an uncaught exception before it aborted this process.

    Only the message says what it was. All processes share the output, so messages and aborts are
    paired in their order.
    """
    messages: list[str] = _UNCAUGHT.findall(evidence.output)
    aborted = [other for other in evidence.processes if other.signal == "SIGABRT"]
    if len(aborted) > len(messages):
        aborted = [other for other in aborted if _may_have_thrown(other)]
    aborted.sort(key=_time_of_death)
    for other, message in zip(aborted, messages[-len(aborted) :], strict=False):
        if other.pid == process.pid:
            return message
    return None


def _time_of_death(process: Process) -> float:
    moment = process.fault or process.ended
    return moment.at if moment else 0


def _may_have_thrown(process: Process) -> bool:
    frames = process.fault.frames if process.fault else []
    return not frames or any("c++" in (frame.library or "") for frame in frames)


def stack_lines(process: Process, frames: list[Frame], *, crashed: bool) -> list[str]:
    """Return the innermost native frames, and those in Python of the crashed or the main thread."""
    native_lines = [f"  {frame}" for frame in frames[:_NATIVE_FRAMES_SHOWN]]
    thread = signature.thread_in_dump(process.python_stack or "", crashed=crashed)
    python_lines = thread.strip().splitlines()[1:_PYTHON_LINES_SHOWN]
    return native_lines + python_lines

"""What each process's exceptions and end amount to, and whether the program meant or handled it."""

import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rlmatrix.model.evidence import Error, Evidence, Frame, Moment, Process
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import exceptions, logs, signature
from rlmatrix.outcome.rules import KILLED, NO_GPU

FAULTS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")
SIMULATOR_CRASHED = "needs a GPU: the simulated one crashed"
_UNCAUGHT = re.compile(r"terminate called (?!recursively).*(?:\n\s*what\(\):.*)?")
_NATIVE_FRAMES_SHOWN, _PYTHON_LINES_SHOWN = 6, 7
# A program pauses, resumes and notifies with other signals, and what follows those is no answer.
_ASK_TO_STOP, _SECONDS_TO_OBEY = ("SIGTERM", "SIGINT", "SIGQUIT"), 2


@dataclass(frozen=True)
class Failure:
    process: Process
    when: Moment
    verdict: Verdict
    is_bare: bool = False  # an end that nothing explains


def failures_of(process: Process, errors: list[Error], evidence: Evidence) -> Iterator[Failure]:
    if process.role == "helper":  # rlmatrix's own, whose failure is no finding
        return
    ended = process.ended if process.killed_for != "end" and not process.exit_was_planned else None
    last = [process.exit_error] if process.exit_error and ended and process.exit_code != 0 else []
    raised = [
        Failure(process, error, _allowing_for_its_parent(verdict, error, process, evidence))
        for error in (*errors, *last)
        if error.text and (verdict := _raised(error, process))
    ]
    yield from raised
    if not ended:
        return
    if was_stopped(process):
        if process.role == "main" and not process.ended_its_group and not raised:
            yield Failure(process, ended, _cut_short(process), is_bare=True)
    elif process.signal in FAULTS:
        yield Failure(process, process.fault or ended, _crash(process, evidence))
    elif process.killed_for == "memory" or (process.signal == "SIGKILL" and evidence.oom_kills):
        yield Failure(process, ended, killed_for_memory(process.label))
    elif process.role and process.exit_code != 0 and not raised:  # another's is its parent's affair
        yield Failure(process, ended, _bare_end(process), is_bare=True)


def was_stopped(process: Process) -> bool:
    """Whether its end was the answer to a signal that the program itself sent."""
    if process.signal:  # a handler may have survived the signal that was sent, but not a fault
        is_real = process.fault and process.fault.address is not None
        return process.signal in process.received and not is_real
    if not process.ended or not process.exit_code:
        return False
    return any(
        process.exit_code == 128 + _number(name)
        or (process.exit_error and process.exit_error.signal == name)
        or (name in _ASK_TO_STOP and 0 <= process.ended.at - at < _SECONDS_TO_OBEY)
        for name, at in process.received.items()
    )


def status_of(process: Process) -> set[int]:
    """Its exit status, or those with which a parent passes its signal on."""
    number = _number(process.signal or "")
    return {128 + number, 256 - number} if process.signal else {process.exit_code or 0}


def _number(name: str) -> int:
    return getattr(signal, name, 0)


def _raised(error: Error, process: Process) -> Verdict | None:
    verdict = exceptions.of_traceback(error.text, error.types)
    if error.text.startswith("SystemExit") and verdict.outcome in ("error", "environment"):
        verdict = replace(_bare_end(process), is_symptom=False)
        verdict = replace(verdict, lines=(*verdict.lines, error.text.partition("\n")[0]))
    if verdict.signature == KILLED:  # a guess from words, where the evidence knows
        verdict = replace(verdict, outcome="error", signature="a child was killed by SIGKILL")
    # Being stopped unwinds a process, and it may find its parent's pipe closed on the way.
    ordered = [name for name, at in process.received.items() if at <= error.at]
    is_unwinding = error.signal in ordered and verdict.outcome == "error"
    is_stopping = any(name in _ASK_TO_STOP or was_stopped(process) for name in ordered)
    if is_unwinding or (verdict.is_symptom and is_stopping and process.role != "main"):
        return None
    if error.ignored:  # destructors fail all the time at exit, but not in these ways
        is_gpu_fault = verdict.outcome in ("cuda-error", "gpu-oom")
        return verdict if is_gpu_fault and "driver shutting down" not in error.text else None
    return verdict


def _allowing_for_its_parent(
    verdict: Verdict, error: Error, process: Process, evidence: Evidence
) -> Verdict:
    """A GPU that only a child cannot reach is no fault of the host's."""
    what, where = signature.parts_of(verdict.signature or "")
    parent = next((other for other in evidence.processes if other.pid == process.parent), None)
    if what != NO_GPU or not parent:
        return verdict
    was_forked = process.command == parent.command
    if was_forked and "initialization" in error.text.rstrip().rpartition("\n  ")[2]:
        what = "CUDA after fork"
    elif evidence.context_holders and not process.took_context:
        what = f"{NO_GPU} in a child"
    else:
        return verdict
    return replace(verdict, outcome="child-cuda", signature=signature.compose(what, where))


def _bare_end(process: Process) -> Verdict:
    if process.signal:
        name, what = f"killed by {process.signal}", f"was killed by {process.signal}"
    else:
        who = "exit" if process.role == "main" else "worker exit"
        name, what = f"{who} status {process.exit_code}", f"exited with status {process.exit_code}"
    return Verdict("error", name, (f"{process.label} {what}",), is_symptom=True)


def _cut_short(script: Process) -> Verdict:
    """Return the verdict on a script that one of its own threads or children ended."""
    name = script.signal or ", ".join(script.received)
    line = f"{script.label} was ended by {name} from the program itself, as a watchdog does"
    return Verdict("error", f"ended by its own {name}", (line,), is_symptom=True)


def killed_for_memory(who: str) -> Verdict:
    return Verdict("host-oom", KILLED, (f"{who} was killed for lack of memory",))


def _crash(process: Process, evidence: Evidence) -> Verdict:
    fault, name = process.fault, process.signal or ""
    frames = fault.frames if fault else []
    if frames and frames[0].library == "libsimgpu.so":
        return Verdict("not-run", lines=(SIMULATOR_CRASHED,))
    outcome, what = "error", name + signature.native_place(name, frames)
    if name == "SIGSEGV":
        outcome = "segfault"
        if fault and fault.overflow_in:
            what = f"{name} stack overflow in {signature.library(fault.overflow_in)}"
    elif name == "SIGBUS" and (not fault or (fault.mapping or "/dev/shm").startswith("/dev/shm")):
        outcome, what = "shm", name  # which library touched the page first is chance
    address = f" at address {fault.address:#x}" if fault and fault.address is not None else ""
    lines = (f"{process.label} got {name}{address}", *stacks(process, frames, crashed=True))
    where = signature.place_in_dump(process.python_stack, crashed=True)
    verdict = Verdict(outcome, signature.compose(what, where), lines)
    if not (printed := name == "SIGABRT" and _uncaught_in(process, evidence)):
        return verdict
    told = logs.read_log(printed) or replace(verdict, lines=(*printed.splitlines(),))
    return replace(told, lines=(*lines, *told.lines))


def _uncaught_in(process: Process, evidence: Evidence) -> str | None:
    """C++ prints an uncaught exception and then aborts, and only the message says what it was.
    All processes share the output, so messages and aborts are paired in their order."""
    printed: list[str] = _UNCAUGHT.findall(evidence.output)
    aborts = [each for each in evidence.processes if each.signal == "SIGABRT"]
    if len(aborts) > len(printed):
        aborts = [*filter(_may_have_thrown, aborts)]
    aborts.sort(key=lambda each: (each.fault or each.ended or Moment(at=0)).at)
    pairs = zip(aborts, printed[-len(aborts) :], strict=False)
    return next((text for each, text in pairs if each.pid == process.pid), None)


def _may_have_thrown(process: Process) -> bool:
    frames = process.fault.frames if process.fault else []
    return not frames or any("c++" in (each.library or "") for each in frames)


def stacks(process: Process, frames: list[Frame], crashed: bool) -> list[str]:
    python = signature.thread_of(process.python_stack or "", crashed).strip().splitlines()
    return [
        *(f"  {each}" for each in frames[:_NATIVE_FRAMES_SHOWN]),
        *python[1:_PYTHON_LINES_SHOWN],
    ]

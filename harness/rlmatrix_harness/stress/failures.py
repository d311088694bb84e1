"""Tells one failure of a case from another, by its evidence. Outcomes are the host's to give."""

import re
from dataclasses import dataclass
from typing import Any

from rlmatrix_harness.events import FAULTS
from rlmatrix_harness.stress import library

Evidence = dict[str, Any]
# Raise this when a change here or to a check could give a stored case another verdict.
REVISION = 3
# The other checks believe what a frame says of itself, and this one finds that they cannot.
FOUNDATION = "broken_transition"
REFUSED = "refused"  # the release says that it lacks something that the case uses
_CRASHES = [fault.name for fault in FAULTS]
_CALL = re.compile(r'File "([^"]+)", line \d+,? in (\S+)')
_RAISED = re.compile(r"(?m)^(?:\w+\.)*([A-Z]\w*)(?::|$).*")
_LOST_PEER = re.compile(r"EOFError|BrokenPipe|ConnectionRe|At least one process|\bEmpty\b")
_HANDLING, _CAUSE = "During handling of the above exception", "was the direct cause of the"
_OVERFLOW = "SIGSEGV stack overflow"
_LEAKS = (
    *("growth_with_batches", "left_after_shutdown", "surviving_processes"),
    *("stray_context", "gpu_memory_grows", "host_memory_grows", "descriptors_grow"),
)
_ONLY_HELPS = ("utils.py", "_utils.py")


@dataclass(frozen=True)
class Failure:
    """Two with one symptom are one failure, as far as shrinking goes."""

    symptom: str  # a check, an exception and where, a signal and where, or where it hangs
    message: str = ""
    is_racy: bool = False  # the simulated GPU's race had a part in it

    @property
    def hides_others(self) -> bool:
        came_after_them = is_a_check(self.symptom) or self.symptom.startswith("hang at exit")
        return self.symptom == FOUNDATION or not came_after_them


def is_a_check(symptom: str) -> bool:
    return symptom in library.checks()


def is_a_leak(symptom: str) -> bool:
    """Whether it is a check of what processes hold, where the others are of the data."""
    return symptom in _LEAKS


def is_an_overflow(symptom: str) -> bool:
    return symptom.startswith(_OVERFLOW)


def failures_in(evidence: Evidence) -> list[Failure]:
    """Return what went wrong in a watched program. What follows a staged fault is meant to."""
    if evidence["not_run"]:
        return []
    if crash := _crash(evidence):
        return [crash]
    errors = [error for error in evidence["errors"] if not error["ignored"]]
    struck = next((n for n, error in enumerate(errors) if "FaultStruck" in error["types"]), None)
    violations, main = evidence["facts"].get("violations"), _main(evidence)
    unmeant = errors
    if struck is not None:
        unmeant = [*errors[:struck], *filter(_mishandles_the_fault, errors[struck:])]
    if violations is not None:  # it finished, so its workers' last words did it no harm
        unmeant = [error for error in unmeant if error["pid"] == main["pid"]]
    if unmeant:
        first = min(unmeant, key=lambda error: bool(_LOST_PEER.search(_root_of(error["text"]))))
        return [_exception(first, evidence)]
    stopped = evidence["stopped"]
    hangs = [_hang(evidence)] if stopped and stopped["stalled"] else []
    if violations is None:
        return hangs if stopped or struck is not None else [Failure("died")]
    # No data is due after a fault, and no exception without one.
    has_struck = struck is not None
    violations = {k: v for k, v in violations.items() if (k == "unreported_fault") == has_struck}
    is_racy = bool(evidence["early_reads"])
    return [*(Failure(name, message, is_racy) for name, message in violations.items()), *hangs]


def shown_by_script(evidence: Evidence, symptom: str) -> Failure | None:
    """Return the failure if the script had it, and did not end as if all were well."""
    errors = [error for error in evidence["errors"] if not error["ignored"]]
    main = _main(evidence)
    if (handled := main.get("exit_error")) and handled["text"]:  # which it printed, and then left
        errors.append(handled)
    found = [_exception(error, evidence) for error in errors]
    found += filter(None, [_crash(evidence)])
    if evidence["stopped"] and evidence["stopped"]["stalled"]:
        found.append(_hang(evidence))
    has_failed = main["exit_code"] != 0 and not evidence["not_run"]
    return next((each for each in found if each.symptom == symptom and has_failed), None)


def _main(evidence: Evidence) -> dict[str, Any]:
    processes: list[dict[str, Any]] = evidence["processes"]
    return next(process for process in processes if process["role"] == "main")


def _mishandles_the_fault(error: dict[str, Any]) -> bool:
    """Whether the code that handled the staged exception raised one of its own by accident."""
    handled, _, own = error["text"].rpartition(_HANDLING)
    return "StagedFault" in handled and "StagedFault" not in own and not _LOST_PEER.search(own)


def _root_of(text: str) -> str:
    return text.rpartition(_HANDLING)[2].partition(_CAUSE)[0]


def _exception(error: dict[str, Any], evidence: Evidence) -> Failure:
    text, is_racy = _root_of(error["text"]), bool(evidence["early_reads"])
    calls, raised = _CALL.findall(text), _RAISED.search(text.partition("\n  File ")[2])
    kind, message = (raised[1], raised[0]) if raised else (error["types"][0], text)
    functions = [function for path, function in calls if "/simgpu/" not in path]
    check = next(filter(is_a_check, functions), None)
    if check and kind in ("AssertionError", "KeyError"):
        return Failure(check, message.removeprefix("AssertionError: "), is_racy)
    # Where tensordict wraps a policy's exception, only the outer one has TorchRL's calls.
    outer = _CALL.findall(error["text"].rpartition(_HANDLING)[2].rpartition(_CAUSE)[2])
    in_torchrl = [function for path, function in [*outer, *calls] if "/torchrl/" in path]
    if kind == "NotImplementedError" and calls and "/torchrl/" in calls[-1][0]:
        return Failure(REFUSED, message)
    place = " > ".join(dict.fromkeys([*in_torchrl[-1:], *functions[-1:]]))
    is_of_a_thread = error["pid"] == _main(evidence)["pid"] and "_bootstrap_inner" in error["text"]
    return Failure(
        f"{'in a thread, ' if is_of_a_thread else ''}{kind} in {place}", message, is_racy
    )


def _crash(evidence: Evidence) -> Failure | None:
    for process in evidence["processes"]:
        if process["signal"] in _CRASHES:
            fault = process["fault"] or {}
            if recurring := fault.get("overflow_in"):
                return Failure(f"{_OVERFLOW} in {recurring}")
            frames = fault.get("frames") or [{}]
            place = frames[0].get("symbol") or frames[0].get("library")
            return Failure(f"{process['signal']} in {place}" if place else process["signal"])
    return None


def _hang(evidence: Evidence) -> Failure:
    """Name it by the innermost function of TorchRL's in which the main thread waits."""
    main_thread = re.split(r"(?m)^(?=\S)", (_main(evidence)["python_stack"] or "").strip())[-1]
    calls = [
        function
        for path, function in _CALL.findall(main_thread)
        if ("/torchrl/" in path and not path.endswith(_ONLY_HELPS)) or function == "wait_for"
    ]
    what = "hang at exit" if evidence["stopped"].get("phase") == "interpreter exit" else "hang"
    return Failure(f"{what} in {calls[0]}" if calls else what)

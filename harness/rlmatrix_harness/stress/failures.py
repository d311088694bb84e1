"""Tells one failure of a case from another, by its evidence. Outcomes are the host's to give."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlmatrix_harness.events import FAULTS
from rlmatrix_harness.stress import library

Evidence = dict[str, Any]
_Error = dict[str, Any]  # one of the evidence's "errors"
# Raise this when a change here or to a check could give a stored case another verdict.
REVISION = 3
# The other checks believe what a frame says of itself, and this one finds that they cannot.
FOUNDATION = "broken_transition"
REFUSED = "refused"  # the release says that it lacks something that the case uses
_CRASHES = [fault.name for fault in FAULTS]
_CALL = re.compile(r'File "([^"]+)", line \d+,? in (\S+)')
_RAISED = re.compile(r"(?m)^(?:\w+\.)*([A-Z]\w*)(?::|$).*")
_UNINDENTED_LINE = re.compile(r"(?m)^(?=\S)")  # which begins each thread in a dump of stacks
_LOST_PEER = re.compile(r"EOFError|BrokenPipe|ConnectionRe|At least one process|\bEmpty\b")
_CLASS_NAME = re.compile(r"'\w+' object")
_OPENING_WORDS = 4  # of a message: later ones often name the case's own shapes and keys
_HANDLING = "During handling of the above exception"
_CAUSE = "was the direct cause of the"
_OVERFLOW = "SIGSEGV stack overflow"
_LEAKS = (
    "growth_with_batches",
    "left_after_shutdown",
    "surviving_processes",
    "stray_context",
    "gpu_memory_grows",
    "host_memory_grows",
    "descriptors_grow",
)
_UTILITY_MODULES = ("utils.py", "_utils.py")


@dataclass(frozen=True)
class Failure:
    """One thing that went wrong. Two with one symptom are one failure, as far as shrinking goes."""

    symptom: str  # a check, an exception and where, a signal and where, or where it hangs
    message: str = ""
    is_racy: bool = False  # the simulated GPU's race had a part in it

    @property
    def hides_others(self) -> bool:
        """Whether it keeps the case's checks from running, or from meaning anything."""
        came_after_the_checks = is_a_check(self.symptom) or self.symptom.startswith("hang at exit")
        return self.symptom == FOUNDATION or not came_after_the_checks


class _Call(NamedTuple):
    """One entry of a traceback."""

    path: str
    function: str

    @property
    def is_torchrls(self) -> bool:
        return "/torchrl/" in self.path


def is_a_check(symptom: str) -> bool:
    return symptom in library.checks()


def is_a_leak(symptom: str) -> bool:
    """Whether it is a check of what processes hold, where the others are of the data."""
    return symptom in _LEAKS


def is_an_overflow(symptom: str) -> bool:
    return symptom.startswith(_OVERFLOW)


def are_worded_alike(message: str, other: str) -> bool:
    """Whether two exceptions' messages begin alike, apart from classes and numbers."""
    return _opening_of(message) == _opening_of(other)


def _opening_of(message: str) -> list[str]:
    _, _, text = message.partition(": ")
    words = re.findall(r"[A-Za-z_]+", _CLASS_NAME.sub("", text))
    return [word for word in words if word != "N"][:_OPENING_WORDS]  # a record has N for a number


def failures_in(evidence: Evidence) -> list[Failure]:
    """Return what went wrong in a watched program. What follows a staged fault is meant to."""
    if evidence["not_run"]:
        return []
    crash = _crash(evidence)
    if crash:
        return [crash]

    main = _main_process(evidence)
    errors = _errors_in(evidence)
    fault_has_struck = any(_marks_the_fault(error) for error in errors)
    unmeant = _unmeant(errors)
    violations = evidence["facts"].get("violations")
    if violations is not None:  # it finished, so its workers' last words did it no harm
        unmeant = [error for error in unmeant if error["pid"] == main["pid"]]
    if unmeant:
        causes = [error for error in unmeant if not _LOST_PEER.search(_root_of(error["text"]))]
        return [_exception(causes[0] if causes else unmeant[0], evidence)]

    failures = _broken_checks(evidence, violations or {}, fault_has_struck=fault_has_struck)
    if _has_stalled(evidence):
        failures.append(_hang(evidence))
    if violations is None and not evidence["stopped"] and not fault_has_struck:
        failures.append(Failure("died"))
    return failures


def shown_by_script(evidence: Evidence, symptom: str) -> Failure | None:
    """Return the failure if the script had it, and did not end as if all were well."""
    main = _main_process(evidence)
    errors = _errors_in(evidence)
    handled = main.get("exit_error")  # which it printed, and then left
    if handled and handled["text"]:
        errors.append(handled)
    failures = [_exception(error, evidence) for error in errors]
    crash = _crash(evidence)
    if crash:
        failures.append(crash)
    if _has_stalled(evidence):
        failures.append(_hang(evidence))
    if main["exit_code"] == 0 or evidence["not_run"]:
        return None
    for failure in failures:
        if failure.symptom == symptom:
            return failure
    return None


def hangs_on_its_way_out(evidence: Evidence, symptom: str) -> bool:
    """Whether a script stalled in Python's exit, though its failure is another."""
    if not _has_stalled(evidence) or symptom.startswith("hang at exit"):
        return False
    return _hang(evidence).symptom.startswith("hang at exit")


def _main_process(evidence: Evidence) -> dict[str, Any]:
    processes: list[dict[str, Any]] = evidence["processes"]
    return next(process for process in processes if process["role"] == "main")


def _errors_in(evidence: Evidence) -> list[_Error]:
    return [error for error in evidence["errors"] if not error["ignored"]]


def _has_stalled(evidence: Evidence) -> bool:
    return bool(evidence["stopped"] and evidence["stopped"]["stalled"])


def _marks_the_fault(error: _Error) -> bool:
    return "FaultStruck" in error["types"]


def _unmeant(errors: list[_Error]) -> list[_Error]:
    """Return the errors that came before a staged fault, and those that mishandle it."""
    unmeant = []
    fault_has_struck = False
    for error in errors:
        if _marks_the_fault(error):
            fault_has_struck = True
        if not fault_has_struck or _mishandles_the_fault(error):
            unmeant.append(error)
    return unmeant


def _mishandles_the_fault(error: _Error) -> bool:
    """Whether the code that handled the staged exception raised one of its own by accident."""
    handled, _, raised = error["text"].rpartition(_HANDLING)
    is_an_accident = "StagedFault" not in raised and not _LOST_PEER.search(raised)
    return "StagedFault" in handled and is_an_accident


def _broken_checks(
    evidence: Evidence, violations: dict[str, str], *, fault_has_struck: bool
) -> list[Failure]:
    """Return the violations that count: no data is due after a fault, and no exception without."""
    failures = []
    for check, message in violations.items():
        is_about_the_fault = check == "unreported_fault"
        if is_about_the_fault == fault_has_struck:
            failures.append(Failure(check, message, is_racy=bool(evidence["early_reads"])))
    return failures


def _last_chain_of(traceback: str) -> str:
    """Return the last exception with its causes, without any that was being handled."""
    return traceback.rpartition(_HANDLING)[2]


def _root_of(traceback: str) -> str:
    """Return the first cause of the last exception."""
    return _last_chain_of(traceback).partition(_CAUSE)[0]


def _calls_in(traceback: str) -> list[_Call]:
    return [_Call(path, function) for path, function in _CALL.findall(traceback)]


def _exception(error: _Error, evidence: Evidence) -> Failure:
    """Return an error as a broken check, as a refusal, or else by its type and its place."""
    root = _root_of(error["text"])
    is_racy = bool(evidence["early_reads"])
    raised = _RAISED.search(root.partition("\n  File ")[2])
    kind = raised[1] if raised else error["types"][0]
    message = raised[0] if raised else root
    calls = _calls_in(root)
    functions = [call.function for call in calls if "/simgpu/" not in call.path]

    checks = [function for function in functions if is_a_check(function)]
    if checks and kind in ("AssertionError", "KeyError"):
        return Failure(checks[0], message.removeprefix("AssertionError: "), is_racy=is_racy)
    if kind == "NotImplementedError" and calls and calls[-1].is_torchrls:
        return Failure(REFUSED, message)

    # Where tensordict wraps a policy's exception, only the outer one has TorchRL's calls.
    outer_calls = _calls_in(_last_chain_of(error["text"]).rpartition(_CAUSE)[2])
    in_torchrl = [call.function for call in outer_calls + calls if call.is_torchrls]
    # TorchRL's innermost function, and the innermost of all if that is another.
    place = in_torchrl[-1:]
    if functions and functions[-1] not in place:
        place.append(functions[-1])
    symptom = f"{kind} in {' > '.join(place)}"
    is_in_main_process = error["pid"] == _main_process(evidence)["pid"]
    if is_in_main_process and "_bootstrap_inner" in error["text"]:
        symptom = f"in a thread, {symptom}"
    return Failure(symptom, message, is_racy=is_racy)


def _crash(evidence: Evidence) -> Failure | None:
    """Return the first process's crash, named by its signal and its innermost native frame."""
    for process in evidence["processes"]:
        if process["signal"] not in _CRASHES:
            continue
        fault = process["fault"] or {}
        if fault.get("overflow_in"):
            return Failure(f"{_OVERFLOW} in {fault['overflow_in']}")
        frames = fault.get("frames") or [{}]
        place = frames[0].get("symbol") or frames[0].get("library")
        return Failure(f"{process['signal']} in {place}" if place else process["signal"])
    return None


def _hang(evidence: Evidence) -> Failure:
    """Return a hang, named by TorchRL's innermost function in which the main thread waits."""
    stacks = _main_process(evidence)["python_stack"] or ""
    main_thread = _UNINDENTED_LINE.split(stacks.strip())[-1]
    kind = "hang at exit" if evidence["stopped"].get("phase") == "interpreter exit" else "hang"
    for call in _calls_in(main_thread):  # from the innermost
        tells_the_place = call.is_torchrls and not call.path.endswith(_UTILITY_MODULES)
        if tells_the_place or call.function == "wait_for":
            return Failure(f"{kind} in {call.function}")
    return Failure(kind)

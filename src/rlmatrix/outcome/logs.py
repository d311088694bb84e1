"""Finds the failure that ended a run in its output, which has no record of what was handled."""

import builtins
import re
from dataclasses import dataclass, replace
from typing import Literal

from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import exceptions, libraries, signature, tracebacks
from rlmatrix.outcome.endings import FORMS, ending_in
from rlmatrix.outcome.rules import ANY_MESSAGE, BINARY_MISMATCH, IN_A_WORKER, LAST_WORDS, MILD_LEVEL
from rlmatrix.outcome.tracebacks import EXCEPTION, Raised

GAP = "[rlmatrix: the run went on]"  # in the place of output that was left out
GOES_ON = re.compile(
    r"(?i:\b(iter\w*|epoch|steps?|episode|update|frames|start\w*|load\w*|loss|reward|return)\b"
    r"\W{0,3}\d)|\d%\||^\[rlmatrix: "
)
_ANY_LAST_WORDS = re.compile("|".join(rule.pattern for rule in LAST_WORDS))
_ANY_MESSAGE = re.compile(ANY_MESSAGE)
MAY_NAME_A_KIND = re.compile(
    "|".join([ANY_MESSAGE, _ANY_LAST_WORDS.pattern, *FORMS, "ImportError"])
)
_QUOTED_EXCEPTION = re.compile(rf"(?<![\w./])({EXCEPTION}): +(\S.*)")
_REPORTS_AN_ERROR = re.compile(r"what\(\):|\b(ERROR|CRITICAL|FATAL|[Ee]rror|[Ff]ailed)\b|\[E\d* ")
_SOURCE_CODE = re.compile(r"\W*(except|(el)?if|raise|assert|with|def|return) |\s*(#|print\()")
_TEST_CASE = re.compile(r"(?<=::)\w+\[.*?\](?= |$)")  # pytest names one by its parameters
_METRICS = re.compile(r"[-+\d.e%]+(\W+\w+\W+[-+\d.e%]+)*")  # as in TDError: 3, but not KeyError: 3
_STARTS_A_WORKER = re.compile(r"Process \S+:$|Exception in thread ")
_OF_THE_KERNEL = re.compile(r"[Oo]ut of memory: Kill|oom.kill|: segfault at |NVRM: Xid")
_ENTRIES = ("<module>", "_run_module_as_main")
_WAITS = re.compile(r"wait|recv|poll|select|join|acquire|__enter__|^(get|put|_?send|result)$")
_CALLS_A_WAIT = re.compile(r"\.(acquire|wait|recv|join|get)\(\)")
_IGNORED = re.compile("Exception ignored [io]n(?! thread started by)")
_DUMP_LINES = 400
_CONTEXT_LINES = 40
_FRAME_LINES_SHOWN = 8
# "worker" and "process" ended one; "main" reached the top of a script; "shown" was printed.
Standing = Literal["worker", "process", "main", "shown"]


@dataclass(frozen=True)
class Found:
    """A failure in a log, which `lines[start:end]` show."""

    verdict: Verdict
    start: int
    end: int
    standing: Standing = "shown"
    has_traceback: bool = False
    went_on: bool = False  # whether the run made progress between this failure and the next


def read_log(text: str) -> Verdict | None:
    """Return the verdict on the failure that ended a run, or None if its log shows none."""
    cause = cause_among(failures_in(tracebacks.lines_of(text)))
    return cause.verdict if cause else None


def cause_among(failures: list[Found]) -> Found | None:
    """Return the failure that ended the run.

    Of those since the run last made progress, that is the first that ended a process, or else the
    last. One that is a symptom gives way to a worker that died earlier.
    """
    failures = [
        failure
        for failure in failures
        if not (failure.went_on and failure.verdict.outcome == "environment")
    ]
    first_recent = 0
    for index, failure in enumerate(failures[:-1]):
        if failure.went_on:
            first_recent = index + 1
    recent = failures[first_recent:]
    causes = [failure for failure in recent if not failure.verdict.is_symptom]

    deaths = _deaths_among(causes)
    if deaths:
        return _deciding_death(deaths)
    if not causes:
        for failure in reversed(failures[:first_recent]):
            if failure.standing == "worker" and not failure.verdict.is_symptom:
                return failure
    return _last_telling_failure(recent, causes)


def _deaths_among(causes: list[Found]) -> list[Found]:
    """Return the failures that ended a process."""
    # A script can die only once, so it handled all but the last.
    in_the_script = [cause for cause in causes if cause.standing == "main"]
    last_in_the_script = in_the_script[-1] if in_the_script else None
    return [
        cause
        for cause in causes
        if cause.standing in ("worker", "process") or cause is last_in_the_script
    ]


def _deciding_death(deaths: list[Found]) -> Found:
    """Return the first death, with any other outcome before `environment`.

    The kernel's log is pasted last, and yet it explains the plain error of a lost worker.
    """
    is_unexplained = deaths[0].standing == "main" and deaths[0].verdict.outcome == "error"
    if is_unexplained:
        for death in deaths:
            if _OF_THE_KERNEL.search(death.verdict.lines[-1]):
                return death
    return min(deaths, key=lambda death: death.verdict.outcome == "environment")


def _last_telling_failure(recent: list[Found], causes: list[Found]) -> Found | None:
    """Return the last failure that is more than a vague symptom, or else the first of all."""
    # A timeout or a bare status says less than a failure that was printed just before it.
    vague_outcomes = ["error"]
    if causes and causes[-1].verdict.outcome != "error":
        vague_outcomes.append("hang")
    for failure in reversed(recent):
        if not failure.verdict.is_symptom or failure.verdict.outcome not in vague_outcomes:
            return failure
    return recent[0] if recent else None


def failures_in(lines: list[str]) -> list[Found]:
    """Return every failure that these lines show, in their order."""
    failures: list[Found] = []
    position = 0
    for chain in tracebacks.find_chains(lines):
        failures += _read_lines(lines, position, chain[0].start)
        failure = _read_chain(chain, lines)
        if failure:
            failures.append(failure)
        position = chain[-1].end
    failures += _read_lines(lines, position, len(lines))
    return _mark_progress(failures, lines)


def _mark_progress(failures: list[Found], lines: list[str]) -> list[Found]:
    """Return the failures with `went_on` set."""
    next_starts = [failure.start for failure in failures[1:]] + [len(lines)]
    marked = []
    for failure, next_start in zip(failures, next_starts, strict=False):
        went_on = any(_shows_progress(line) for line in lines[failure.end : next_start])
        marked.append(replace(failure, went_on=went_on))
    return marked


def _shows_progress(line: str) -> bool:
    return bool(GOES_ON.search(line)) and not line.startswith("  ")


def _read_chain(chain: list[Raised], lines: list[str]) -> Found | None:
    """Return the failure that a chain of exceptions shows, unless it is harmless."""
    first = chain[0]
    if len(chain) == 1 and not first.frames:
        return _read_bare_exception(first, lines)
    verdict = exceptions.judge_chain(chain)
    line_before = lines[first.start - 1] if first.start else ""
    standing: Standing = "shown"
    if _IGNORED.search(line_before):
        is_gpu_fault = verdict.outcome in ("cuda-error", "gpu-oom")
        if not is_gpu_fault and not _is_stuck_at_exit(first, lines):
            return None
    else:
        standing = _standing_of(chain, line_before)
    interrupts = [raised for raised in chain if raised.type == "KeyboardInterrupt"]
    if interrupts:
        # Ctrl-C reaches the workers too, and it is their job to wait.
        hang = _interrupted_hang(interrupts[0]) if standing != "worker" else None
        verdict = replace(hang or verdict, is_symptom=True)
    return Found(verdict, first.start, chain[-1].end, standing, has_traceback=True)


def _is_stuck_at_exit(ignored: Raised, lines: list[str]) -> bool:
    """Return whether an exception that Python ignored is the first Ctrl-C, and ended a wait.

    Python joins threads and workers as it exits. A second Ctrl-C often lands there.
    """
    if ignored.type != "KeyboardInterrupt" or not _interrupted_hang(ignored):
        return False
    return not any("KeyboardInterrupt" in line for line in lines[: ignored.start])


def _standing_of(chain: list[Raised], line_before: str) -> Standing:
    frames = "\n".join(line for raised in chain for line in raised.frames)
    if _STARTS_A_WORKER.search(line_before) or re.search(IN_A_WORKER, frames):
        return "worker"
    if any(raised.calls and raised.calls[0].function in _ENTRIES for raised in chain):
        return "main"
    return "shown"


def _read_bare_exception(raised: Raised, lines: list[str]) -> Found | None:
    """Return the failure of an exception without a traceback, unless it is a line of metrics.

    Its frames may be above it, in another tool's format.
    """
    is_pythons_own = hasattr(builtins, raised.type) and raised.message.lstrip("-").isdigit()
    if _METRICS.fullmatch(raised.message) and not is_pythons_own:
        return None
    verdict = exceptions.judge_chain([raised])
    if verdict.outcome in ("cuda-error", "environment"):
        lines_above = lines[max(0, raised.start - _CONTEXT_LINES) : raised.start]
        rule = exceptions.rule_for(replace(raised, frames=lines_above))
        if rule:
            name = rule.name_for(raised.message)
            verdict = replace(verdict, outcome=rule.outcome, signature=name)
    is_symptom = verdict.is_symptom or raised.type == "KeyboardInterrupt"
    return Found(replace(verdict, is_symptom=is_symptom), raised.start, raised.end)


def _interrupted_hang(interrupt: Raised) -> Verdict | None:
    """Return a hang if a KeyboardInterrupt came while the program was waiting."""
    calls = interrupt.calls
    # The number of calls down to the innermost that is not Python's own or the harness's.
    depth = len(calls)
    while depth and not signature.innermost([calls[depth - 1]]):
        depth -= 1
    wait = _wait_in(interrupt, depth)
    if not wait:
        return None
    name = signature.compose(f"hang in {wait}", signature.innermost(reversed(calls)))
    first_line = max(0, 2 * (depth - 1))  # each frame has a line of source too
    frames = interrupt.frames[first_line : first_line + _FRAME_LINES_SHOWN]
    return Verdict("hang", name, (*frames, interrupt.type))


def _wait_in(interrupt: Raised, depth: int) -> str | None:
    """Return the name of the call that was waiting, below this depth or in native code."""
    for path, function in interrupt.calls[depth:]:
        if signature.WAITING_MODULE.search(path) and _WAITS.search(function):
            return signature.name_call(path, function)
    last_line = interrupt.frames[-1] if interrupt.frames else ""
    native_wait = _CALLS_A_WAIT.search(last_line)
    return native_wait[1] if native_wait else None


def _read_lines(lines: list[str], start: int, end: int) -> list[Found]:
    """Return the failures that single lines report, in a stretch without tracebacks."""
    failures = []
    for number in range(start, end):
        failure = _read_line(lines, number)
        if failure:
            failures.append(failure)
    return failures


def _read_line(lines: list[str], number: int) -> Found | None:
    line = _TEST_CASE.sub("", lines[number]).strip()
    if not line or _SOURCE_CODE.match(line):
        return None

    quoted = _QUOTED_EXCEPTION.search(line)
    if quoted:
        if MILD_LEVEL.search(line[: quoted.start()]):
            return None
        raised = Raised(quoted[1], _quoted_message(line, quoted), [], number, number + 1)
        return _read_bare_exception(raised, lines)

    verdict = _judge_last_words(line)
    if verdict:
        where = None
        if "Fatal Python error" in line or line.startswith("Timeout ("):
            dump = "\n".join(lines[number : number + _DUMP_LINES])
            where = signature.place_in_dump(dump, crashed=verdict.outcome != "hang")
        name = signature.compose(verdict.signature or "", where)
        return Found(replace(verdict, signature=name), number, number + 1, "process")

    verdict = _judge_library_message(line)
    if verdict:
        return Found(verdict, number, number + 1, "process" if "what():" in line else "shown")
    return None


def _quoted_message(line: str, quoted: re.Match[str]) -> str:
    """Return the message of an exception within a line, up to the closing quote if it has one."""
    opening = line[: quoted.start()][-1:]
    message = quoted[2]
    if opening in ("`", '"'):
        return message.partition(opening)[0]
    return message


def _judge_last_words(line: str) -> Verdict | None:
    """Return the verdict on a line which says that a process was lost."""
    if not _ANY_LAST_WORDS.search(line):
        return ending_in(line)
    rule = next(rule for rule in LAST_WORDS if re.search(rule.pattern, line))
    if rule.name == BINARY_MISMATCH and not libraries.is_of_the_stack(line):
        return Verdict("error", "a library does not load", (line,))
    return Verdict(rule.outcome, rule.name, (line,), is_symptom=rule.is_symptom)


def _judge_library_message(line: str) -> Verdict | None:
    """Return the verdict on a library's message that a program printed without its type.

    It counts only at the line's start, or where it is reported as an error.
    """
    if not _ANY_MESSAGE.search(line):
        return None
    error_word = _REPORTS_AN_ERROR.search(line)
    before_error_word = line[: error_word.start()] if error_word else line
    if MILD_LEVEL.search(before_error_word):
        return None
    without_logger = re.sub(r"^[A-Z]+:[\w.]*:", "", line)
    rule = exceptions.rule_for(Raised("", without_logger, []))
    if not rule:
        return None
    # Programs announce in torch's own words that they do without a GPU.
    if error_word or (re.match(rule.pattern, line) and rule.outcome != "environment"):
        return Verdict(rule.outcome, rule.name_for(line), (line,), is_symptom=rule.is_symptom)
    return None

"""Finds the failure that ended a run in its output, which has no record of what was handled."""

import builtins
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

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
_DUMP_LINES, _CONTEXT_LINES = 400, 40


@dataclass(frozen=True)
class Found:
    verdict: Verdict
    start: int
    end: int
    # "worker" and "process" ended one; "main" reached the top of a script; "shown" was printed.
    standing: str = "shown"
    has_traceback: bool = False
    went_on: bool = False


def read_log(text: str) -> Verdict | None:
    """None if the text shows no failure."""
    chosen = cause_among(failures_in(tracebacks.lines_of(text)))
    return chosen.verdict if chosen else None


def cause_among(found: list[Found]) -> Found | None:
    """Of the failures since the run last made progress, the first that ended a process, or else
    the last. One that is a symptom gives way to a worker that died earlier."""
    found = [f for f in found if not (f.went_on and f.verdict.outcome == "environment")]
    since = max((index + 1 for index, each in enumerate(found[:-1]) if each.went_on), default=0)
    causes = [each for each in found[since:] if not each.verdict.is_symptom]
    # A script can die only once, so it handled all but the last.
    last_main = next((each for each in reversed(causes) if each.standing == "main"), None)
    deaths = [
        each for each in causes if each.standing in ("worker", "process") or each is last_main
    ]
    if deaths:
        if kill := _kernels_word_on(deaths):
            return kill
        return min(deaths, key=lambda each: each.verdict.outcome == "environment")
    workers = [f for f in found[:since] if f.standing == "worker" and not f.verdict.is_symptom]
    if workers and not causes:
        return workers[-1]

    # A timeout or a bare status says less than a failure that was printed just before it.
    explained = any(each.verdict.outcome != "error" for each in causes[-1:])
    telling = [
        each
        for each in found[since:]
        if not each.verdict.is_symptom
        or each.verdict.outcome not in ("error", *["hang"] * explained)
    ]
    return next(iter(telling[-1:] or found[since:]), None)


def _kernels_word_on(deaths: list[Found]) -> Found | None:
    """The kernel's log is pasted last, and explains the plain error of a lost worker."""
    is_unexplained = deaths[0].standing == "main" and deaths[0].verdict.outcome == "error"
    of_the_kernel = (death for death in deaths if _OF_THE_KERNEL.search(death.verdict.lines[-1]))
    return next(of_the_kernel, None) if is_unexplained else None


def failures_in(lines: list[str]) -> list[Found]:
    found, number = list[Found](), 0
    for chain in tracebacks.chains(lines):
        found += _statements(lines, number, chain[0].start)
        found += _of_chain(chain, lines)
        number = chain[-1].end
    found += _statements(lines, number, len(lines))
    ends = [*(each.start for each in found[1:]), len(lines)]
    return [
        replace(each, went_on=any(map(_shows_progress, lines[each.end : end])))
        for each, end in zip(found, ends, strict=False)
    ]


def _shows_progress(line: str) -> bool:
    return bool(GOES_ON.search(line)) and not line.startswith("  ")


def _of_chain(chain: list[Raised], lines: list[str]) -> Iterator[Found]:
    first, start, end = chain[0], chain[0].start, chain[-1].end
    before = lines[start - 1] if start else ""
    if len(chain) == 1 and not first.frames:
        yield from _alone(first, lines)
        return
    verdict, standing = exceptions.of_chain(chain), "shown"
    frames = "\n".join(line for each in chain for line in each.frames)
    if re.search("Exception ignored [io]n(?! thread started by)", before):
        # Python joins threads and workers as it exits. A second Ctrl-C often lands there.
        earlier = ("KeyboardInterrupt" in line for line in itertools.islice(lines, start))
        is_stuck = first.type == "KeyboardInterrupt" and _waiting(first) and not any(earlier)
        if verdict.outcome not in ("cuda-error", "gpu-oom") and not is_stuck:
            return
    elif _STARTS_A_WORKER.search(before) or re.search(IN_A_WORKER, frames):
        standing = "worker"
    elif any(each.calls and each.calls[0][1] in _ENTRIES for each in chain):
        standing = "main"
    if interrupt := next((each for each in chain if each.type == "KeyboardInterrupt"), None):
        # Ctrl-C reaches the workers too, and it is their job to wait.
        hang = _waiting(interrupt) if standing != "worker" else None
        verdict = replace(hang or verdict, is_symptom=True)
    yield Found(verdict, start, end, standing, has_traceback=True)


def _alone(raised: Raised, lines: list[str]) -> Iterator[Found]:
    """An exception without a traceback, whose frames may be above it in another tool's format."""
    is_pythons_own = hasattr(builtins, raised.type) and raised.message.lstrip("-").isdigit()
    if _METRICS.fullmatch(raised.message) and not is_pythons_own:
        return
    verdict = exceptions.of_chain([raised])
    above = replace(raised, frames=lines[max(0, raised.start - _CONTEXT_LINES) : raised.start])
    if verdict.outcome in ("cuda-error", "environment") and (rule := exceptions.rule_for(above)):
        verdict = replace(verdict, outcome=rule.outcome, signature=rule.name_for(raised.message))
    is_symptom = verdict.is_symptom or raised.type == "KeyboardInterrupt"
    yield Found(replace(verdict, is_symptom=is_symptom), raised.start, raised.end)


def _waiting(interrupt: Raised) -> Verdict | None:
    calls = interrupt.calls
    inside = next((i for i in range(len(calls), 0, -1) if signature.innermost(calls[i - 1 : i])), 0)
    waits = [
        f"{path.rpartition('/')[2].removesuffix('.py')}.{function}"
        for path, function in calls[inside:]
        if signature.WAITING_MODULE.search(path) and _WAITS.search(function)
    ]
    in_native_code = _CALLS_A_WAIT.search(interrupt.frames[-1] if interrupt.frames else "")
    if not (wait := waits[0] if waits else in_native_code and in_native_code[1]):
        return None
    name = signature.compose(f"hang in {wait}", signature.innermost(reversed(calls)))
    return Verdict("hang", name, (*interrupt.frames[max(0, 2 * inside - 2) :][:8], interrupt.type))


def _statements(lines: list[str], start: int, end: int) -> Iterator[Found]:
    for number in range(start, end):
        line = _TEST_CASE.sub("", lines[number]).strip()
        if not line or _SOURCE_CODE.match(line):
            continue
        quoted = _QUOTED_EXCEPTION.search(line)
        if not quoted and (verdict := _last_words(line)):
            dump = "\n".join(lines[number : number + _DUMP_LINES])
            has_dump = "Fatal Python error" in line or line.startswith("Timeout (")
            where = signature.place_in_dump(dump, verdict.outcome != "hang") if has_dump else None
            name = signature.compose(verdict.signature or "", where)
            yield Found(replace(verdict, signature=name), number, number + 1, "process")
        elif quoted and not MILD_LEVEL.search(line[: quoted.start()]):
            message = _up_to_its_quote(line, quoted)
            yield from _alone(Raised(quoted[1], message, [], number, number + 1), lines)
        elif not quoted and (verdict := _library_message(line)):
            yield Found(verdict, number, number + 1, "process" if "what():" in line else "shown")


def _up_to_its_quote(line: str, quoted: re.Match[str]) -> str:
    mark = line[: quoted.start()][-1:]
    return quoted[2].partition(mark)[0] if mark in ("`", '"') else quoted[2]


def _last_words(line: str) -> Verdict | None:
    if _ANY_LAST_WORDS.search(line):
        rule = next(each for each in LAST_WORDS if re.search(each.pattern, line))
        if rule.name == BINARY_MISMATCH and not libraries.is_of_the_stack(line):
            return Verdict("error", "a library does not load", (line,))
        return Verdict(rule.outcome, rule.name, (line,), is_symptom=rule.is_symptom)
    return ending_in(line)


def _library_message(line: str) -> Verdict | None:
    """One that a program printed without its type: at the line's start, or as an error."""
    lead = _REPORTS_AN_ERROR.search(line)
    if not _ANY_MESSAGE.search(line) or MILD_LEVEL.search(line[: lead.start()] if lead else line):
        return None
    rule = exceptions.rule_for(Raised("", re.sub(r"^[A-Z]+:[\w.]*:", "", line), []))
    # Programs announce in torch's own words that they do without a GPU.
    if rule and (lead or (re.match(rule.pattern, line) and rule.outcome != "environment")):
        return Verdict(rule.outcome, rule.name_for(line), (line,), is_symptom=rule.is_symptom)
    return None

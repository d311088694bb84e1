"""The verdict on a text, which has no record of how its processes ended."""

import re
from dataclasses import replace

from rlmatrix.investigate.triage import native, told
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import logs, signature
from rlmatrix.outcome.logs import Found
from rlmatrix.outcome.rules import MILD_LEVEL

_THREAD = re.compile(r"(Current thread|Stack) .*most recent call first")
_FINISHED = re.compile(
    r"^(\[[^]]*\]|INFO|\W)*"
    r"(((training|run|job|process|script|program|all|collection|test)s? (has |is )?)?"
    r"(finished|completed?|done|succeeded|success)(\W*$| successfully| normally| (in|after) \d)"
    r"|((training|run|job|collection) (done|complete)|(\w+ )?(finished|completed))[:,.!] )"
    r"|\bexit(ed with)? ?(code|status)[:=]? ?0\b|^=+ \d+ passed(?!.*(failed|error))",
    re.IGNORECASE,
)
_NO_PROOF_OF_A_PASS = re.compile(r"Traceback|^Terminated|CANCELLED|free\(\):|Expected [Bb]ehavio")
_GOT_OVER = re.compile(r"(?i)retr(y|ie)|fall(ing)? ?back|ignor(ed|ing)|continuing|skipping")
_HEADING = re.compile(r"(#+ +|\[BUG\] *)+(.*)", re.IGNORECASE)
_LAST_LINES, _NATIVE_FRAMES_SHOWN = 20, 4


def verdict_on(lines: list[str], is_whole: bool) -> tuple[Verdict | None, bool]:
    """With whether it is only told by the text's author, and not shown."""
    prose = dict(told.prose_in(lines))
    found = logs.failures_in(lines)
    # A sentence can hold a message, and so can deny it.
    quoted = [each for each in found if _is_in_a_sentence(each, prose)]
    shown = [each for each in found if not _is_in_a_sentence(each, prose)]
    finished = _where_it_finished(lines)
    lasting = [each for each in shown if each.start > finished or not _was_survived(each, lines)]
    cause = logs.cause_among(lasting if finished >= 0 else shown)
    # Progress alone is no proof: buffered output can come after the traceback that ended the run.
    is_over = cause and cause.went_on and cause.standing == "shown"
    if cause and is_over and any(map(_GOT_OVER.search, _around(cause, lines))):
        cause = None
    says_nothing = not cause or (cause.verdict.outcome == "error" and cause.verdict.is_symptom)
    if says_nothing and (quote := _quoted_in_a_heading(lines)):
        return quote, True
    if cause:
        return _placed(cause, shown, lines), False
    claims = (each for each in quoted if not _is_denied(prose[each.start]))
    if claim := next(claims, None):
        return replace(claim.verdict, lines=(prose[claim.start],)), True
    has_progress = any(logs.GOES_ON.search(e) for n, e in enumerate(lines) if n not in prose)
    if said := told.what_is_told(lines, needs_an_author=has_progress or finished >= 0):
        return said, True
    explained = {number for each in shown for number in range(each.start, each.end)}
    doubts = (_NO_PROOF_OF_A_PASS.search(e) for n, e in enumerate(lines) if n not in explained)
    if finished >= 0 and is_whole and not any(doubts):
        return Verdict("pass", lines=(lines[finished],)), False
    return None, False


def _quoted_in_a_heading(lines: list[str]) -> Verdict | None:
    """Return the failure whose message a heading is. In a block of code that would be a comment."""
    for line in told.outside_fences(lines):
        heading = _HEADING.fullmatch(line)
        text = heading[2].strip("`*") if heading else ""
        for found in logs.failures_in([text]) if text and not _is_denied(text) else ():
            if not found.verdict.is_symptom:
                return replace(found.verdict, lines=(text,))
    return None


def _is_in_a_sentence(found: Found, prose: dict[int, str]) -> bool:
    line = prose.get(found.start, "") if found.end - found.start == 1 else ""
    return bool(
        told.A_PERSON.search(line)
        or re.search(r"[a-z]+ [a-z]+:? [`\"]", line[: _start_of_quote(line) + 1])
    )


def _start_of_quote(line: str) -> int:
    start = re.search(r"[`\"]|[\w.]+(Error|Exception): |[A-Z]{4}", line)
    return start.start() if start else len(line)


def _is_denied(line: str) -> bool:
    return line.endswith("?") or told.is_denied(line, _start_of_quote(line))


def _was_survived(found: Found, lines: list[str]) -> bool:
    """By a run that went on to finish. A script may print "Done" after its program has died."""
    # A program may log an exception that it caught, but the shell's word on a crash has no level.
    signs = [_GOT_OVER] if found.standing == "process" else [_GOT_OVER, MILD_LEVEL]
    was_announced = any(sign.search(line) for sign in signs for line in _around(found, lines))
    return found.standing != "worker" and (found.went_on or was_announced)


def _around(found: Found, lines: list[str]) -> list[str]:
    return lines[max(0, found.start - 1) : found.start] + lines[found.end - 1 : found.end + 1]


def _placed(found: Found, others: list[Found], output: list[str]) -> Verdict:
    """A bare message gives way to the same failure with its stack, wherever that was pasted."""
    cause, placed = found.verdict, f"{found.verdict.signature} <- "
    if found.end - found.start == 1:
        candidates = (each.verdict for each in reversed(others) if not each.went_on)
        cause = next((e for e in candidates if f"{e.signature}".startswith(placed)), cause)
    if cause.outcome != "segfault":
        return cause
    what, where = signature.parts_of(cause.signature or "")
    lines = list(cause.lines)
    if stack := native.stack_in(output):
        what += stack.place
        lines += stack.lines[:_NATIVE_FRAMES_SHOWN]
    of_python = (line for line in native.first_thread_of_pystack(output) if not line.endswith(")"))
    where = (
        where or signature.place_in_traceback("\n".join(of_python).replace("(Python) ", "")) or ""
    )
    if starts := [number for number, line in enumerate(output) if _THREAD.search(line)]:
        dump = output[starts[-1] : starts[-1] + 100]
        where = where or signature.place_in_dump("\n".join(dump), crashed=True) or ""
        lines += dump[:4]
    return replace(cause, signature=signature.compose(what, where), lines=(*dict.fromkeys(lines),))


def _where_it_finished(lines: list[str]) -> int:
    """The number of the line that says so, unless the run went on after it; else -1."""
    for number in reversed([n for n, line in enumerate(lines) if line.strip()][-_LAST_LINES:]):
        line = lines[number]
        if _FINISHED.search(line) and not told.A_PERSON.search(line):
            return number
        if logs.GOES_ON.search(line) and "Warning" not in line:
            break
    return -1

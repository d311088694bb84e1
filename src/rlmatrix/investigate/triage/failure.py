"""The verdict on a text, which has no record of how its processes ended."""

import re
from dataclasses import replace
from typing import NamedTuple

from rlmatrix.investigate.triage import claims, native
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
_LAST_LINES = 20  # in which a run must say that it finished
_FRAMES_SHOWN = 4
_LONGEST_DUMP = 100  # lines of a thread's stack


class Reading(NamedTuple):
    """The verdict on a text, if it allows one."""

    verdict: Verdict | None
    is_told: bool = False  # only by the text's author, and not shown by any output


def read_verdict(lines: list[str], *, is_whole: bool) -> Reading:
    """Return the failure that a text shows, or else one that its author tells of, or else a pass.

    Only a text that `is_whole` can show a pass.
    """
    prose = claims.prose_in(lines)
    # A sentence can hold a message, and so can deny it.
    quoted = []
    shown = []
    for failure in logs.failures_in(lines):
        if _is_in_a_sentence(failure, prose):
            quoted.append(failure)
        else:
            shown.append(failure)
    finished_at = _where_it_finished(lines)

    cause = _lasting_cause(shown, lines, finished_at)
    says_nothing = not cause or (cause.verdict.outcome == "error" and cause.verdict.is_symptom)
    in_a_heading = _quoted_in_a_heading(lines) if says_nothing else None
    if in_a_heading:
        return Reading(in_a_heading, is_told=True)
    if cause:
        return Reading(_with_its_place(cause, shown, lines))
    claim = _authors_claim(quoted, prose, lines, has_finished=finished_at is not None)
    if claim:
        return Reading(claim, is_told=True)
    if finished_at is not None and is_whole and not _casts_doubt_on_a_pass(lines, shown):
        return Reading(Verdict("pass", lines=(lines[finished_at],)))
    return Reading(None)


def _lasting_cause(shown: list[Found], lines: list[str], finished_at: int | None) -> Found | None:
    """Return the failure that ended the run, passing over those that it survived."""
    if finished_at is not None:
        shown = [
            failure
            for failure in shown
            if failure.start > finished_at or not _was_survived(failure, lines)
        ]
    cause = logs.cause_among(shown)
    if not cause:
        return None
    # Progress alone is no proof: buffered output can come after the traceback that ended the run.
    may_be_over = cause.went_on and cause.standing == "shown"
    if may_be_over and any(map(_GOT_OVER.search, _lines_around(cause, lines))):
        return None
    return cause


def _authors_claim(
    quoted: list[Found], prose: dict[int, str], lines: list[str], *, has_finished: bool
) -> Verdict | None:
    """Return the failure whose message the author quotes, or else one that the author describes."""
    for failure in quoted:
        sentence = prose[failure.start]
        if not _is_denied(sentence):
            return replace(failure.verdict, lines=(sentence,))
    output = [line for number, line in enumerate(lines) if number not in prose]
    has_progress = any(map(logs.GOES_ON.search, output))
    return claims.claimed_failure(lines, needs_an_author=has_progress or has_finished)


def _casts_doubt_on_a_pass(lines: list[str], survived: list[Found]) -> bool:
    """Whether a line hints at a failure other than those that the run survived."""
    explained = {number for failure in survived for number in range(failure.start, failure.end)}
    unexplained = [line for number, line in enumerate(lines) if number not in explained]
    return any(map(_NO_PROOF_OF_A_PASS.search, unexplained))


def _quoted_in_a_heading(lines: list[str]) -> Verdict | None:
    """Return the failure whose message a heading is. In a block of code that would be a comment."""
    for _, line in claims.outside_fences(lines):
        heading = _HEADING.fullmatch(line)
        text = heading[2].strip("`*") if heading else ""
        if not text or _is_denied(text):
            continue
        for failure in logs.failures_in([text]):
            if not failure.verdict.is_symptom:
                return replace(failure.verdict, lines=(text,))
    return None


def _is_in_a_sentence(failure: Found, prose: dict[int, str]) -> bool:
    """Whether the message is within a person's sentence, and so is no line of output."""
    if not _is_one_line(failure):
        return False
    line = prose.get(failure.start, "")
    up_to_the_quote = line[: _start_of_quote(line) + 1]
    words_lead_to_a_quote = re.search(r"[a-z]+ [a-z]+:? [`\"]", up_to_the_quote)
    return bool(claims.A_PERSON.search(line) or words_lead_to_a_quote)


def _is_one_line(failure: Found) -> bool:
    return failure.end - failure.start == 1


def _start_of_quote(line: str) -> int:
    """Return where a message seems to start in a sentence, or else the sentence's length."""
    start = re.search(r"[`\"]|[\w.]+(Error|Exception): |[A-Z]{4}", line)
    return start.start() if start else len(line)


def _is_denied(line: str) -> bool:
    return line.endswith("?") or claims.is_denied(line, _start_of_quote(line))


def _was_survived(failure: Found, lines: list[str]) -> bool:
    """Whether a run that says it finished really got over this failure.

    A script may print "Done" after its program has died.
    """
    # A program may log an exception that it caught, but the shell's word on a crash has no level.
    signs = [_GOT_OVER] if failure.standing == "process" else [_GOT_OVER, MILD_LEVEL]
    around = _lines_around(failure, lines)
    was_announced = any(sign.search(line) for sign in signs for line in around)
    return failure.standing != "worker" and (failure.went_on or was_announced)


def _lines_around(failure: Found, lines: list[str]) -> list[str]:
    """Return the line before a failure, its own last line, and the line after it."""
    before = lines[max(0, failure.start - 1) : failure.start]
    return before + lines[failure.end - 1 : failure.end + 1]


def _with_its_place(cause: Found, shown: list[Found], lines: list[str]) -> Verdict:
    """Return the cause's verdict, with what the rest of the text says of where it happened.

    A bare message gives way to the same failure with its stack, wherever that was pasted.
    """
    verdict = cause.verdict
    if _is_one_line(cause):
        same_with_a_place = f"{cause.verdict.signature} <- "
        for other in reversed(shown):
            if not other.went_on and (other.verdict.signature or "").startswith(same_with_a_place):
                verdict = other.verdict
                break
    if verdict.outcome == "segfault":
        return _with_stacks_of_the_crash(verdict, lines)
    return verdict


def _with_stacks_of_the_crash(segfault: Verdict, lines: list[str]) -> Verdict:
    """Add what the native stack and Python's say to a segfault's signature and its lines."""
    what, where = signature.parts_of(segfault.signature or "")
    excerpt = list(segfault.lines)
    if native_stack := native.stack_in(lines):
        what += native_stack.place
        excerpt += native_stack.lines[:_FRAMES_SHOWN]
    where = where or _place_in_pystack(lines)
    dump_starts = [number for number, line in enumerate(lines) if _THREAD.search(line)]
    if dump_starts:
        dump = lines[dump_starts[-1] : dump_starts[-1] + _LONGEST_DUMP]
        where = where or signature.place_in_dump("\n".join(dump), crashed=True) or ""
        excerpt += dump[:_FRAMES_SHOWN]
    return replace(
        segfault, signature=signature.compose(what, where), lines=tuple(dict.fromkeys(excerpt))
    )


def _place_in_pystack(lines: list[str]) -> str:
    # A native frame ends with its library in brackets.
    of_python = [line for line in native.first_thread_of_pystack(lines) if not line.endswith(")")]
    traceback = "\n".join(of_python).replace("(Python) ", "")
    return signature.place_in_traceback(traceback) or ""


def _where_it_finished(lines: list[str]) -> int | None:
    """Return the number of the line that says the run finished, unless it went on after that."""
    not_blank = [number for number, line in enumerate(lines) if line.strip()]
    for number in reversed(not_blank[-_LAST_LINES:]):
        line = lines[number]
        if _FINISHED.search(line) and not claims.A_PERSON.search(line):
            return number
        if logs.GOES_ON.search(line) and "Warning" not in line:
            break
    return None

"""The verdict on a text, which has no record of how its processes ended."""

import re
from dataclasses import replace

from rlmatrix.model.evidence import Frame
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import messages, signature

# People describe a failure in the words that programs report it in.
_PROSE = re.compile(
    r"\b(I|[Ww]e|[Mm]y|[Oo]ur)\b(?!/)(?<!^I)|^I [a-z]+ |\?$|^(#+|•|\*|-) |^\[BUG\]"
    r"|^(This|That|It|Looks|Seems|Maybe|Sometimes|When|After|Here|But"
    r"|The(?! above| NVIDIA))[ '][a-z]"
)
_DENIAL = re.compile(r"\b(no|not|never|without|neither|nor|ruled out|if|whether)\b|n't|\?$", re.I)
_FROM_A_PROGRAM = re.compile(r"^\s|^[\w.]*(Error|Exception)\b|^\[")
_NATIVE_FRAME = re.compile(r"\) from \S*?([^/\s]+\.so[\d.]*)$|segfault at .* in ([^\s\[]+)\[")
_THREAD = re.compile(r"(Current thread|Stack) .*most recent call first")
_SOURCE_CODE = re.compile(r"\s*(except\b.*:|(el)?if .*:|# .*|(raise|assert|import) .*|print\(.*)$")
_FINISHED = re.compile(
    r"^(\[[^]]*\]|INFO|\W)*"
    r"(((training|run|job|process|script|program|all|collection|test)s? (has |is )?)?"
    r"(finished|completed?|done|succeeded|success)(\W*$| successfully| normally| (in|after) \d)"
    r"|((training|run|job|collection) (done|complete)|(\w+ )?(finished|completed))[:,.!] )"
    r"|\bexit(ed with)? ?(code|status)[:=]? ?0\b|^=+ \d+ passed(?!.*(failed|error))",
    re.IGNORECASE,
)
_GOES_ON = re.compile(r"\b(iter\w*|epoch|step|frames|start\w*|load\w*)\b.*\d|\d%", re.IGNORECASE)
_TROUBLE = re.compile(
    r"Traceback|Fatal Python error|\b[1-9]\d* (failed|errors?)\b|^Terminated|\bERROR\b|CANCELLED"
    r"|core dumped|terminate called|free\(\):|\b(hangs|freezes|stuck)\b|Expected [Bb]ehavio"
)
_BAD_STATUS = re.compile(r"(?i:\bexit(?:ed with)? ?(?:code|status)[:=]? ?(-?[1-9]\d*)\b)")
_BARE_EXCEPTION = re.compile(r"^(?:E +)?([\w.]*(?:Error|Exception): \S.*)")
_SIGNALS = {
    "Aborted": "SIGABRT",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
}
_FROM_A_SHELL = re.compile(rf"(?:^|\d )({'|'.join(_SIGNALS)})(?:$| +\(core dumped\))")
# Beside the rules' own, which an excerpt of a large log must not lose.
PATTERNS = (
    *(each.pattern for each in (_TROUBLE, _BAD_STATUS, _FROM_A_SHELL)),
    "Error: |Exception: ",
)


def verdict_on(lines: list[str], tail: list[str], is_whole: bool) -> Verdict | None:
    prose = [line for line in lines if _is_prose(line)]
    output = [
        line
        for before, line in zip(["", *lines], lines, strict=False)
        if 'File "' in before or not (_is_prose(line) or _SOURCE_CODE.match(line))
    ]
    found = list(messages.failures_in("\n".join(output)))
    cause = messages.first_cause(found) or _unexplained(output)
    cause = cause or messages.read_log("\n".join(p for p in prose if not _DENIAL.search(p)))
    if cause:
        return _placed(cause, found, output)
    if is_whole and not any(map(_TROUBLE.search, lines)) and (last := _last_words(tail)):
        return Verdict("pass", lines=(last,))
    return None


def _is_prose(line: str) -> bool:
    is_sentence = len(line.split()) > 3 and bool(_DENIAL.search(line)) and line.endswith(".")
    if _FROM_A_PROGRAM.match(line) and not line.startswith("[BUG]"):
        return False
    return bool(_PROSE.search(line)) or (is_sentence and ":" not in line)


def _unexplained(output: list[str]) -> Verdict | None:
    for line in output:
        if exception := _BARE_EXCEPTION.match(line):
            return Verdict("error", signature.message(exception[1]), (line,))
    for line in output:
        if ending := _FROM_A_SHELL.search(line):
            return Verdict("error", _SIGNALS[ending[1]], (line,))
        if status := _BAD_STATUS.search(line):
            return Verdict("error", f"exit status {status[1]}", (line,))
    return None


def _placed(cause: Verdict, found: list[Verdict], output: list[str]) -> Verdict:
    """A bare message gives way to the same failure with its stack, wherever that was pasted."""
    name = cause.signature or ""
    if " <- " not in name:
        cause = next(
            (each for each in found if f"{each.signature}".startswith(f"{name} <- ")), cause
        )
    if cause.outcome != "segfault":
        return cause
    what, where = signature.parts_of(cause.signature or "")
    lines = list(cause.lines)
    if native := next(filter(None, map(_NATIVE_FRAME.search, _around_the_signal(output))), None):
        what += signature.native_place("SIGSEGV", [Frame(library=native[1] or native[2], offset=0)])
        lines.append(native.string)
    if starts := [number for number, line in enumerate(output) if _THREAD.match(line)]:
        dump = output[starts[0] : starts[0] + 100]
        where = where or signature.place_in_dump("\n".join(dump), crashed=True) or ""
        lines += dump[:4]
    return replace(cause, signature=signature.compose(what, where), lines=(*dict.fromkeys(lines),))


def _around_the_signal(output: list[str]) -> list[str]:
    """gdb names the faulting frame right after the signal, and as frame 0."""
    said = [line for line in output if line.strip() and not line.startswith("[Switching")]
    return [
        line
        for before, line in zip(["", *said], said, strict=False)
        if "received signal SIGSEGV" in before or line.startswith("#0 ") or "segfault at" in line
    ]


def _last_words(tail: list[str]) -> str | None:
    """The line that says that the run finished, unless the run went on after it."""
    for line in reversed([line for line in tail if line.strip()][-20:]):
        if _FINISHED.search(line) and not _is_prose(line):
            return line
        if _GOES_ON.search(line) and "Warning" not in line:
            return None
    return None

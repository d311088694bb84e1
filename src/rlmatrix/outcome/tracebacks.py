"""Reads Python's tracebacks as data. Pasting loses indents, first lines and last ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rlmatrix.model.text import printable

HEADER = "Traceback (most recent call last):"
FRAME = re.compile(r'\s*File "(.+)", line \d+(?:, in (\S+).*)?$')
# The names that nothing but an exception has.
EXCEPTION = (
    r"(?:[\w<>]+\.)*_?(?:[A-Z]\w*(?:Error|Exception)|KeyboardInterrupt|SystemExit|StopIteration"
    r"|TimeoutExpired|BrokenProcessPool|\w*ExceptionGroup|(?<=queue\.)(?:Empty|Full))"
)
# An exception's line, with its type and its message, from the strictest pattern to the loosest.
_KNOWN_EXCEPTION = re.compile(rf"\s*({EXCEPTION}|Exception)(?::(?: +|$)(.*)|\s*$)")
_ANY_CLASS = re.compile(r"\s*((?:[\w<>]+\.)+\w+|_?[A-Z]\w*[a-z]\w*)(?::(?: +|$)(.*)|\s*$)")
_ANY_NAME = re.compile(r"([\w<>.]+)(?::(?: +|$)(.*)|$)")
_LINKS: dict[str, "Link"] = {
    "The above exception was the direct cause": "cause",
    "During handling of the above exception": "context",
}
# Libraries that put another process's traceback into a message say so first.
_QUOTES_ANOTHER = re.compile(
    r"(Original|Worker) [Tt]raceback|Caught \w+ in |with the following error"
    r"|following operation failed|sub-exceptions?\)|\A[^\n]*(:|Traceback \(most.*)\s*\Z"
    r"|\A\s*(-{10,}|\"\"\")(\n[^\n]*:)?\Z"  # as a manager's RemoteError, which has no other words
)
_GROUP_MARGIN = re.compile(r"^ *(?:\+ Exception Group |\| ?|\+[-+]+.*)", re.MULTILINE)
_LONGEST_LINE = 2000
_STRAY_LINES = 4
_MESSAGE_LINES = 5
Link = Literal["cause", "context", "quoted"]


class Call(NamedTuple):
    path: str
    function: str


@dataclass
class Raised:
    """One exception. Its type is empty where the traceback is cut short."""

    type: str
    message: str
    frames: list[str]  # with their source lines
    start: int = 0
    end: int = 0
    more: list[str] = field(default_factory=list)  # the next lines, which may be of the message
    link: Link | None = None  # to the one before it

    @property
    def headline(self) -> str:
        return ": ".join(part for part in (self.type, self.message) if part)

    @property
    def calls(self) -> list[Call]:
        """The file and the function of each frame, outermost first."""
        calls = []
        for line in self.frames:
            frame = FRAME.match(line)
            if frame:
                calls.append(Call(frame[1].replace("\\", "/"), frame[2] or ""))
        return calls


def lines_of(text: str) -> list[str]:
    """Split some output into printable lines, with each traceback's header on its own."""
    # Progress bars end their lines with a bare carriage return.
    text = printable(re.sub("\r\n?", "\n", text).replace("\xa0", " "))
    if "+ Exception Group " in text:
        text = _GROUP_MARGIN.sub("", text)
    # The header follows whatever had no end of line, such as ^C.
    text = re.sub(rf"(?<=\S) ?(?={re.escape(HEADER)})", "\n", text)
    return [line[:_LONGEST_LINE] for line in text.split("\n")]


def find_chains(lines: list[str], *, is_one_exception: bool = False) -> list[list[Raised]]:
    """Return each chain of exceptions, in the order printed.

    `is_one_exception` says that the text is of one exception and nothing else.
    """
    chains: list[list[Raised]] = []
    for raised in _find_exceptions(lines, is_one_exception=is_one_exception):
        if chains:
            previous = chains[-1][-1]
            between = lines[previous.end : raised.start]
            raised.link = _link_to(previous, between, is_one_exception=is_one_exception)
        if raised.link:
            chains[-1].append(raised)
        else:
            chains.append([raised])
    return chains


def _link_to(previous: Raised, between: list[str], *, is_one_exception: bool) -> Link | None:
    """Return how the lines between two exceptions link them, if they do."""
    between = [line.strip() for line in between if line.strip()]
    if not is_one_exception and len(between) > 2 * _MESSAGE_LINES:
        return None
    for words, link in _LINKS.items():
        if any(line.startswith(words) for line in between):
            return link
    if is_one_exception or _QUOTES_ANOTHER.search("\n".join([previous.message, *between])):
        return "quoted"
    return None


def _find_exceptions(lines: list[str], *, is_one_exception: bool) -> Iterator[Raised]:
    number = 0
    while number < len(lines):
        raised = _exception_at(lines, number, is_one_exception=is_one_exception)
        if not raised:
            number += 1
            continue
        if raised.type or raised.calls:
            # In a log, the next line is usually something else.
            if is_one_exception or re.search(r"^$|:$|NCCL", raised.message):
                raised.more = _rest_of_message(lines[raised.end : raised.end + _MESSAGE_LINES])
            yield raised
        number = raised.end


def _exception_at(lines: list[str], number: int, *, is_one_exception: bool) -> Raised | None:
    """Return the exception that begins at this line, with or without a traceback."""
    line = lines[number]
    if line.strip() == HEADER or FRAME.match(line):
        return _read_traceback(lines, number, is_one_exception=is_one_exception)
    match = _KNOWN_EXCEPTION.match(line)
    if match:
        return Raised(match[1], (match[2] or "").strip(), [], number, number + 1)
    return None


def _read_traceback(lines: list[str], start: int, *, is_one_exception: bool) -> Raised:
    """Read from a traceback's header or first frame to its exception, or to where it is cut."""
    frames: list[str] = []
    end = start + 1  # just after the last line that is known to belong to it
    frame_indent = 0
    strays = 0  # lines of other output since the last frame
    first = start if FRAME.match(lines[start]) else start + 1
    for number in range(first, len(lines)):
        line = lines[number]
        indent = len(line) - len(line.lstrip())
        if line.strip() == HEADER or strays > _STRAY_LINES:
            break
        if FRAME.match(line):
            frames.append(f"  {line.strip()}")
            end = number + 1
            frame_indent = indent
            strays = 0
            continue

        follows_frame = number == end and bool(frames) and bool(FRAME.match(frames[-1]))
        is_source = bool(frames) and indent > frame_indent and not strays
        if not is_source:
            match = _KNOWN_EXCEPTION.match(line)
            # Without indents, only its name or its message tells an exception from source code.
            stands_out = indent < frame_indent or (": " in line and not follows_frame)
            if not match and stands_out and not strays:
                # In the text of one exception, no other output is in between.
                pattern = _ANY_NAME if is_one_exception and not indent else _ANY_CLASS
                match = pattern.match(line)
            if match:
                return Raised(match[1], (match[2] or "").strip(), frames, start, number + 1)

        if not line.strip(" ^~"):  # blank, or the marks under a line of source
            continue
        if is_source or (follows_frame and indent == frame_indent):
            frames.append(f"    {line.strip()}")
            end = number + 1
        elif "[Previous line repeated" not in line:
            strays += 1
    return Raised("", "", frames, start, end)


def _rest_of_message(lines: list[str]) -> list[str]:
    """Return the lines before the next blank one or the next traceback."""
    message = []
    for line in lines:
        if not line.strip() or HEADER in line or FRAME.match(line):
            break
        message.append(line.strip())
    return message

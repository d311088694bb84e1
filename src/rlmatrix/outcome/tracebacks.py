"""Reads Python's tracebacks as data. Pasting loses indents, first lines and last ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from rlmatrix.model.text import printable

HEADER = "Traceback (most recent call last):"
FRAME = re.compile(r'\s*File "(.+)", line \d+(?:, in (\S+).*)?$')
# The names that nothing but an exception has.
EXCEPTION = (
    r"(?:[\w<>]+\.)*_?(?:[A-Z]\w*(?:Error|Exception)|KeyboardInterrupt|SystemExit|StopIteration"
    r"|TimeoutExpired|BrokenProcessPool|\w*ExceptionGroup|(?<=queue\.)(?:Empty|Full))"
)
_KNOWN = re.compile(rf"\s*({EXCEPTION}|Exception)(?::(?: +|$)(.*)|\s*$)")
_ANY = re.compile(r"\s*((?:[\w<>]+\.)+\w+|_?[A-Z]\w*[a-z]\w*)(?::(?: +|$)(.*)|\s*$)")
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
_LONGEST_LINE, _STRAY_LINES, _MESSAGE_LINES = 2000, 4, 5
Link = Literal["cause", "context", "quoted"]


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
        return ": ".join(filter(None, [self.type, self.message]))

    @property
    def calls(self) -> list[tuple[str, str]]:
        """The file and the function of each frame, outermost first."""
        frames = filter(None, map(FRAME.match, self.frames))
        return [(each[1].replace("\\", "/"), each[2] or "") for each in frames]


def lines_of(text: str) -> list[str]:
    # Progress bars end their lines with a bare carriage return.
    text = printable(re.sub("\r\n?", "\n", text).replace("\xa0", " "))
    if "+ Exception Group " in text:
        text = _GROUP_MARGIN.sub("", text)
    # The header follows whatever had no end of line, such as ^C.
    text = re.sub(rf"(?<=\S) ?(?={re.escape(HEADER)})", "\n", text)
    return [line[:_LONGEST_LINE] for line in text.split("\n")]


def chains(lines: list[str], is_one: bool = False) -> list[list[Raised]]:
    """In the order printed. `is_one` says that the text is of one exception and nothing else."""
    found: list[list[Raised]] = []
    for raised in _exceptions(lines, is_one):
        if found:
            raised.link = _link(found[-1][-1], lines[found[-1][-1].end : raised.start], is_one)
        if raised.link:
            found[-1].append(raised)
        else:
            found.append([raised])
    return found


def _link(before: Raised, between: list[str], is_one: bool) -> Link | None:
    said = [line.strip() for line in between if line.strip()]
    if is_one or len(said) <= 2 * _MESSAGE_LINES:
        for words, link in _LINKS.items():
            if any(line.startswith(words) for line in said):
                return link
        if is_one or _QUOTES_ANOTHER.search("\n".join([before.message, *said])):
            return "quoted"
    return None


def _exceptions(lines: list[str], is_one: bool) -> Iterator[Raised]:
    number = 0
    while number < len(lines):
        line, raised = lines[number], None
        if line.strip() == HEADER or FRAME.match(line):
            raised = _traceback(lines, number, is_one)
        elif alone := _KNOWN.match(line):
            raised = Raised(alone[1], (alone[2] or "").strip(), [], number, number + 1)
        if raised and (raised.type or raised.calls):
            # In a log, the next line is usually something else.
            if is_one or re.search(r"^$|:$|NCCL", raised.message):
                raised.more = [*_rest_of_message(lines[raised.end : raised.end + _MESSAGE_LINES])]
            yield raised
        number = raised.end if raised else number + 1


def _traceback(lines: list[str], start: int, is_one: bool) -> Raised:
    frames: list[str] = []
    end, depth, strays = start + 1, 0, 0
    for number in range(start + (not FRAME.match(lines[start])), len(lines)):
        line = lines[number]
        indent = len(line) - len(line.lstrip())
        if line.strip() == HEADER or strays > _STRAY_LINES:
            break
        if FRAME.match(line):
            end, depth, strays = number + 1, indent, 0
            frames.append(f"  {line.strip()}")
            continue
        follows_frame = number == end and bool(frames) and bool(FRAME.match(frames[-1]))
        is_source = bool(frames) and indent > depth and not strays
        # Without indents, only its name or its message tells an exception from source code.
        could_be_any = not strays and (indent < depth or (": " in line and not follows_frame))
        other = _ANY_NAME if is_one and not indent else _ANY  # no other output is in between
        if not is_source and (last := _KNOWN.match(line) or (could_be_any and other.match(line))):
            return Raised(last[1], (last[2] or "").strip(), frames, start, number + 1)
        if line.strip(" ^~") and (is_source or (follows_frame and indent == depth)):
            frames.append(f"    {line.strip()}")
            end = number + 1
        elif line.strip(" ^~") and "[Previous line repeated" not in line:
            strays += 1
    return Raised("", "", frames, start, end)


def _rest_of_message(lines: list[str]) -> Iterator[str]:
    for line in lines:
        if not line.strip() or HEADER in line or FRAME.match(line):
            return
        yield line.strip()

"""Reads a file of any size, and keeps its ends and the parts between that may matter."""

import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import re2

from rlmatrix.investigate.triage import notebooks
from rlmatrix.model.errors import BadInput
from rlmatrix.outcome import endings
from rlmatrix.outcome.logs import GAP
from rlmatrix.outcome.rules import ANY_MESSAGE, LAST_WORDS
from rlmatrix.outcome.tracebacks import EXCEPTION

# These are sizes, in characters or in bytes.
_HEAD = 50_000  # the start of the text, which is kept whole
_TAIL = 150_000  # and so is its end
_PIECE = 1 << 20  # read at a time
_MOST_KEPT = 600_000  # of what lies between
_LONGEST_LINE = 4000
_LARGEST_NOTEBOOK = 200_000_000

_OF_A_STACK = r'Traceback \(most|File ".*", line \d|most recent call first'
_NAMES_A_VERSION = (
    r"(?i:torch|torchrl|tensordict|python|cuda-runtime\S*)[^\n/\w]{1,40}(?i:version\W+)?v?\d+\.\d"
    r"|__version__|to build PyTorch|(?i:driver|KMD)\D{0,12}\d{3}\.\d|WSL|NVIDIA |Tesla |GeForce "
)
_LINES_BEFORE = 2  # kept around a line of interest
_LINES_AFTER = 6
_FLOOD = 2000  # matches in one piece, from which its repeats are dropped first
_COMMON = 20  # times that a line must occur to be a repeat
_NO_DIGITS = bytes.maketrans(b"123456789", b"000000000")


@dataclass
class Excerpts:
    """What is kept of a text. It is cut short if even parts of interest had to be dropped."""

    text: str
    is_cut_short: bool = False


def read(stream: IO[bytes]) -> Excerpts:
    """Return a short text whole, and of a long one the ends and what may matter between them."""
    text, head = _open_as_text(stream)
    rest = head.encode() + text.read(_TAIL).encode()
    piece = text.read(_PIECE)
    if not piece:
        return Excerpts(rest.decode(errors="replace"))
    sieve = _Sieve(whole_until=len(head))
    while piece:
        rest = sieve.sift(rest + piece.encode())
        piece = text.read(_PIECE)
    kept = b"".join(sieve.kept()) + rest
    return Excerpts(kept.decode(errors="replace"), is_cut_short=sieve.is_cut_short)


def _open_as_text(stream: IO[bytes]) -> tuple[IO[str], str]:
    """Return the stream as text, and the head that was read from it. A notebook is converted."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4))
    text: IO[str] = io.TextIOWrapper(buffered, encoding, errors="replace")
    head = text.read(_HEAD)
    if "\0" in head[:_LONGEST_LINE] and "\ufffd" in head[:_LONGEST_LINE]:
        raise BadInput(
            "that is not text. Unpack an archive first, as in `zcat FILE | rlmatrix triage -`"
        )
    if notebooks.STARTS_A_NOTEBOOK.match(head):
        saved = head + text.read(_LARGEST_NOTEBOOK)
        if text.read(1):
            raise BadInput(
                f"a notebook may have {_LARGEST_NOTEBOOK:,} characters; paste its output"
            )
        text = io.StringIO(notebooks.text_of(saved) or saved, newline=None)
        head = text.read(_HEAD)
    return text, head


def _anything_of_interest() -> Any:
    """Return a pattern for any line that shows a failure, an ending, a stack or a version.

    It is compiled by RE2, which passes over a log hundreds of times as fast as `re` does.
    """
    last_words = [rule.pattern for rule in LAST_WORDS]
    forms = [ANY_MESSAGE, *last_words, *endings.FORMS, _OF_A_STACK, rf"{EXCEPTION}(:|$)"]
    # A prefix may stand where a form has the line's start, so anchors and lookbehinds go.
    loosened = re.sub(r"(?<![\[\\])\^|\(\?<=[^)]*\)", "", "|".join(forms))
    options = re2.Options()
    options.max_mem = 64 << 20
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    return re2.compile(f"(?m){loosened}|{_NAMES_A_VERSION}".encode(), options)


class _Span(NamedTuple):
    """A run of lines of interest with their surroundings, as offsets into some data."""

    start: int
    end: int
    matched: bytes  # all that the pattern matched in it


class _Sieve:
    """Collects the excerpts of a long text, which it is given piece by piece.

    Of excerpts that differ only in their numbers it keeps the last. Once it is full, it drops the
    oldest.
    """

    def __init__(self, whole_until: int) -> None:
        self._pattern = _anything_of_interest()
        self._whole_until = whole_until
        self._head = b""
        self._excerpts: dict[bytes, bytes] = {}  # by their shape, oldest first
        self._size = 0
        self.is_cut_short = False

    def kept(self) -> Iterator[bytes]:
        """Yield the head and the excerpts, each followed by a line that marks the gap."""
        for part in (self._head, *self._excerpts.values()):
            yield part.removesuffix(b"\n") + f"\n{GAP}\n".encode()

    def sift(self, data: bytes) -> bytes:
        """Keep the data's excerpts, and return its end, which may be the file's and stays whole."""
        if not self._head:
            cut = self._safe_cut(data, self._whole_until)
            self._head = data[:cut]
            data = data[cut:]
        cut = self._safe_cut(data, max(0, len(data) - _TAIL))
        middle = data[:cut]
        first_matches = list(itertools.islice(self._pattern.finditer(middle), _FLOOD))
        if len(first_matches) == _FLOOD:
            middle = _without_repeats(middle)
        for span in self._spans(middle):
            self._keep(middle[span.start : span.end], span.matched)
        return data[cut:]

    def _safe_cut(self, data: bytes, position: int) -> int:
        """Return the start of a line at or shortly before a position, which splits no traceback."""
        window_start = max(0, position - _HEAD // 2)
        excerpt_start = 0
        for span in self._spans(data[window_start : position + _LONGEST_LINE]):
            if span.start <= position - window_start < span.end:
                excerpt_start = window_start + span.start
                break
        line_start = data.rfind(b"\n", window_start, position) + 1
        return excerpt_start or line_start or position

    def _spans(self, data: bytes) -> Iterator[_Span]:
        """Yield the data's spans in order. Matches whose surroundings touch share one."""
        start = 0
        end = 0
        matched: list[bytes] = []
        for match in self._pattern.finditer(data):
            context_start = _start_of_context(data, match.start())
            if context_start > end:
                if matched:
                    yield _Span(start, end, b"".join(matched))
                start = context_start
                if data.startswith(b"\n", start):
                    start += 1
                matched = []
            end = _end_of_context(data, match.end())
            matched.append(match.group())
        if matched:
            yield _Span(start, end, b"".join(matched))

    def _keep(self, excerpt: bytes, matched: bytes) -> None:
        excerpt = excerpt[-_MOST_KEPT // 2 :]
        shape = re.sub(b"0+", b"0", excerpt.translate(_NO_DIGITS)) + matched
        replaced = self._excerpts.pop(shape, b"")
        self._excerpts[shape] = excerpt
        self._size += len(excerpt) - len(replaced)
        while self._size > _MOST_KEPT:
            oldest = next(iter(self._excerpts))
            self._size -= len(self._excerpts.pop(oldest))
            self.is_cut_short = True


def _start_of_context(data: bytes, position: int) -> int:
    """Return the offset of the line break a few lines back, going only so far into a long line."""
    for _ in range(_LINES_BEFORE + 1):
        limit = max(0, position - _LONGEST_LINE // 4)
        position = max(limit, data.rfind(b"\n", limit, position))
    return position


def _end_of_context(data: bytes, position: int) -> int:
    """Return the offset just after the line break a few lines on, stopping before a long line."""
    for _ in range(_LINES_AFTER + 1):
        line_break = data.find(b"\n", position, position + _LONGEST_LINE)
        if line_break < 0:
            break
        position = line_break + 1
    return position


def _without_repeats(data: bytes) -> bytes:
    """Drop each kind of line that floods this piece, and mark the gaps.

    The last lines stay, and so do those around a rare line: a failure's traceback shares lines
    with the handled ones.
    """
    lines = data.split(b"\n")
    shapes = data.translate(_NO_DIGITS).split(b"\n")
    counts = Counter(shapes)
    rare = [number for number, shape in enumerate(shapes) if counts[shape] < _COMMON]
    wanted: set[int] = set()
    for centre in (*rare[-_FLOOD:], len(lines) - 1):
        wanted.update(range(centre - _COMMON, centre + _LINES_AFTER))
    kept = []
    for number in sorted(wanted):
        if 0 <= number < len(lines):
            if number - 1 not in wanted:
                kept.append(GAP.encode())
            kept.append(lines[number])
    return b"\n".join(kept)

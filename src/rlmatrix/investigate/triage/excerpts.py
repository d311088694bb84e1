"""Reads a file of any size and encoding, and keeps the parts that may matter."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import re2

from rlmatrix.investigate.triage import failure
from rlmatrix.model.errors import BadInput
from rlmatrix.outcome.rules import RULES

_WHOLE, _PIECE, _MOST_KEPT, _TAIL = 200_000, 1 << 20, 1_500_000, 4000
_STARTS_A_STACK = rb"Traceback \(most|Fatal Python error|most recent call first|received signal"
_NAMES_A_VERSION = (
    r"(torch|torchrl|tensordict|python|cuda-runtime\S*)[^\n/\w]{1,40}(version\W+)?v?\d+\.\d"
    r"|__version__|to build PyTorch|(driver|KMD)\D{0,12}\d{3}\.\d|WSL|NVIDIA |Tesla |GeForce "
)
_LINES_AFTER, _STACK_LINES = 3, 250
_ALIKE_KEPT, _STACKS_KEPT, _FLOOD = 4, 40, 200
_NO_DIGITS = bytes.maketrans(b"123456789", b"000000000")


@dataclass
class Excerpts:
    text: str
    tail: str  # of the whole file
    is_cut_short: bool = False


def read(stream: IO[bytes]) -> Excerpts:
    pieces = _as_utf8(stream)
    start = list(itertools.islice(pieces, 2))
    if len(start) < 2 and len(whole := b"".join(start)) <= _WHOLE:
        text = whole.decode(errors="replace")
        return Excerpts(text, text[-_TAIL:])
    sieve, tail = _Sieve(), b""
    for piece in itertools.chain(start, pieces):
        sieve.take(piece)
        tail = (tail + piece[-_TAIL:])[-_TAIL:]
    text = b"".join(sieve.kept).decode(errors="replace")
    return Excerpts(text, tail.decode(errors="replace"), sieve.size > _MOST_KEPT)


def _as_utf8(stream: IO[bytes]) -> Iterator[bytes]:
    """In pieces that end where a line does."""
    data, rest = stream.read(_PIECE), b""
    encoding = _wide_encoding(data)
    decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
    while data:
        piece = rest + (decoder.decode(data).encode() if decoder else data)
        piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        data = stream.read(_PIECE)
        end = (piece.rfind(b"\n") + 1 or len(piece)) if data else len(piece)
        rest = piece[end:]
        yield piece[:end].removeprefix(codecs.BOM_UTF8)


def _wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x7fELF")):
        raise BadInput(
            "that is not text. Unpack an archive first, as in `zcat FILE | rlmatrix triage -`"
        )
    even, odd = start[0:2000:2], start[1:2000:2]
    for name, zeros, letters in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if zeros.count(0) > len(zeros) / 2 and letters.count(0) < len(letters) / 10:
            return name
    return None


def _anything_of_interest() -> Any:
    """RE2 passes over a log hundreds of times as fast as `re` does, but cannot look ahead."""
    loosened = (re.sub(r"\(\?![^)]*\)|(?<![\[\\])\^", "", rule.pattern) for rule in RULES)
    as_cased = (f"(?-i:{each})" for each in failure.PATTERNS)
    pattern = "|".join([*loosened, *as_cased, _NAMES_A_VERSION, _STARTS_A_STACK.decode()])
    options = re2.Options()
    options.max_mem, options.encoding = 64 << 20, re2.Options.Encoding.LATIN1
    options.never_capture = True
    # A wrapped message has a line's end for a space.
    spaced = re.sub(r"\[[^\]]*\]| ", lambda m: r"(?:\s+)" if m[0] == " " else m[0], pattern)
    return re2.compile(f"(?im){spaced}".encode(), options)


@dataclass
class _Sieve:
    pattern: Any = field(default_factory=_anything_of_interest)
    kept: list[bytes] = field(default_factory=list)
    size: int = 0
    _seen: Counter[bytes] = field(default_factory=Counter)
    _lines_owed: int = 0  # of a stack that the last piece cut

    def take(self, piece: bytes) -> None:
        if self.size > _MOST_KEPT:
            return
        position, hits = self._keep(piece, 0, self._lines_owed), 0
        while self.size <= _MOST_KEPT and (hit := self.pattern.search(piece, position)):
            start = piece.rfind(b"\n", 0, hit.start()) + 1
            end = piece.find(b"\n", hit.end() - 1) + 1 or len(piece)
            line = piece[max(start, hit.start() - 200) : min(end, hit.end() + 200)]
            is_stack = re.search(_STARTS_A_STACK, line)
            # Lines that differ only in their numbers say the same, unless the number is the news.
            shape = line.translate(_NO_DIGITS) + hit.group()
            self._seen[shape] += 1
            if self._seen[shape] <= (_STACKS_KEPT if is_stack else _ALIKE_KEPT):
                before = piece.rfind(b"\n", 0, max(start - 1, 0)) + 1
                start = before if start - before < _TAIL else start
                lines = 2 + (_STACK_LINES if is_stack else _LINES_AFTER)
                end = max(end, self._keep(piece, max(start, position), lines))
            position, hits = end, hits + 1
            if hits == _FLOOD:
                piece, position = self._without_repeats(piece[position:]), 0

    def _keep(self, piece: bytes, start: int, count: int) -> int:
        """Whole stacks, so a stack that starts in what is kept extends it."""
        position, most = start, start + _WHOLE
        while count and position < min(len(piece), most):
            end = piece.find(b"\n", position) + 1 or len(piece)
            line = piece[position:end]
            if len(line) > 4000 and (hit := self.pattern.search(line)):
                line = line[max(0, hit.start() - 200) :]
            self.kept.append(line[:4000].rstrip(b"\n") + b"\n")
            self.size += len(self.kept[-1])
            position, count = end, _STACK_LINES if re.search(_STARTS_A_STACK, line) else count - 1
        self._lines_owed = count if position == len(piece) else 0
        return position

    def _without_repeats(self, piece: bytes) -> bytes:
        """Drops, in one pass, each kind of line that floods this piece."""
        shapes = piece.translate(_NO_DIGITS).split(b"\n")
        common = {shape for shape, count in Counter(shapes).items() if count > _FLOOD}
        lines = piece.split(b"\n")
        examples = {
            shape: line for line, shape in zip(lines, shapes, strict=True) if shape in common
        }
        rare = [line for line, shape in zip(lines, shapes, strict=True) if shape not in common]
        return b"\n".join([*rare, *examples.values(), b""])

"""Reads the native stack of a crash as gdb, pystack or the kernel prints it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlmatrix.model.evidence import Frame
from rlmatrix.outcome import signature

_LIBRARY = r"\S*?([^/\s(]+\.so[\d.]*)"
_OF_GDB = re.compile(r"#\d+ +(?:0x\w+ in )?(.*?) \(")
_FROM = re.compile(rf"(?:^|\))\s*from {_LIBRARY}$")
_OF_PYSTACK = re.compile(r'File ".*", line \d+, in (.+) \(([^/\s()]+)\)$')
_OF_THE_KERNEL = re.compile(r"segfault at .* in ([^\s\[]+)\[")
_RECURS = 3  # times, for a function to have overflowed the stack
_MOST_FRAMES = 48


class Stack(NamedTuple):
    frames: list[Frame]  # innermost first
    lines: list[str]

    @property
    def place(self) -> str:
        """Return it as a signature has it, after the signal's name."""
        symbols = [frame.symbol for frame in self.frames if frame.symbol]
        recurring = [symbol for symbol in symbols if symbols.count(symbol) >= _RECURS]
        if recurring and len({*symbols}) <= 2 and "::" in min(recurring):
            return f" stack overflow in {min(recurring)}"
        return signature.native_place("SIGSEGV", [frame for frame in self.frames if frame.library])


def stack_in(lines: Sequence[str]) -> Stack | None:
    for reader in (_of_gdb, _of_pystack, _of_the_kernel):
        if found := [*reader(lines)][:_MOST_FRAMES]:
            return Stack([frame for frame, _ in found], [line for _, line in found])
    return None


def _frame(library: str | None, function: str | None = None) -> Frame:
    named = (function or "").replace("(anonymous namespace)::", "")
    name = None if function == "??" else named.partition("(")[0]
    return Frame(library=library, offset=0, symbol=name or None)


def _of_gdb(lines: Sequence[str]) -> Iterator[tuple[Frame, str]]:
    """Yield the first backtrace, or else the frame that gdb names right after the signal."""
    said = [line.strip() for line in lines if line.strip() and not line.startswith("[Switching")]
    start = next((number for number, line in enumerate(said) if line.startswith("#0 ")), None)
    if start is None:
        after = (b for a, b in itertools.pairwise(said) if "signal SIGSEGV" in a)
        yield from ((_frame(found[1]), found.string) for found in map(_FROM.search, after) if found)
        return
    for number, line in enumerate(said[start:], start):
        if call := _OF_GDB.match(line):
            if line.startswith("#0 ") and number > start and not said[number - 1].startswith("#0"):
                return  # another thread's
            wrapped = [rest for rest in said[number + 1 : number + 2] if rest.startswith("from ")]
            library = _FROM.search(whole := " ".join([line, *wrapped]))
            yield _frame(library[1] if library else None, call[1]), whole


def _of_pystack(lines: Sequence[str]) -> Iterator[tuple[Frame, str]]:
    """Yield the native frames of the first thread, which is the one that got the signal."""
    found = filter(None, map(_OF_PYSTACK.search, first_thread_of_pystack(lines)))
    for call in reversed([*found]):
        yield _frame(call[2], call[1]), call.string.strip()


def first_thread_of_pystack(lines: Sequence[str]) -> Sequence[str]:
    starts = [number for number, line in enumerate(lines) if "Traceback for thread" in line]
    return lines[starts[0] : (*starts, len(lines))[1]] if starts else []


def _of_the_kernel(lines: Sequence[str]) -> Iterator[tuple[Frame, str]]:
    for found in filter(None, map(_OF_THE_KERNEL.search, lines)):
        yield _frame(found[1]), found.string
        return

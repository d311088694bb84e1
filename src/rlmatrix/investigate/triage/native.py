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


class NativeStack(NamedTuple):
    """The frames of a crash, and the lines of the text that show them."""

    frames: list[Frame]  # innermost first
    lines: list[str]

    @property
    def place(self) -> str:
        """Where it crashed, as a signature has that after the signal's name."""
        symbols = [frame.symbol for frame in self.frames if frame.symbol]
        recurring = [symbol for symbol in symbols if symbols.count(symbol) >= _RECURS]
        is_recursion = recurring and len(set(symbols)) <= 2
        if is_recursion and "::" in min(recurring):
            return f" stack overflow in {min(recurring)}"
        return signature.native_place("SIGSEGV", [frame for frame in self.frames if frame.library])


class _PrintedFrame(NamedTuple):
    frame: Frame
    line: str


def stack_in(lines: Sequence[str]) -> NativeStack | None:
    """Return the native stack that the text shows, from the best tool that printed one."""
    for read_frames in (_gdb_frames, _pystack_frames, _kernel_frames):
        printed = list(read_frames(lines))[:_MOST_FRAMES]
        if printed:
            return NativeStack([frame for frame, _ in printed], [line for _, line in printed])
    return None


def _frame(library: str | None, function: str = "") -> Frame:
    """Return a frame whose symbol is the function's name without its parameters."""
    name = function.replace("(anonymous namespace)::", "").partition("(")[0]
    is_unknown = function == "??" or not name
    return Frame(library=library, offset=0, symbol=None if is_unknown else name)


def _gdb_frames(all_lines: Sequence[str]) -> Iterator[_PrintedFrame]:
    """Yield the first backtrace, or else the frame that gdb names right after the signal."""
    lines = [
        line.strip() for line in all_lines if line.strip() and not line.startswith("[Switching")
    ]
    for number, line in enumerate(lines):
        if line.startswith("#0 "):
            yield from _gdb_backtrace(lines[number:])
            return
    for previous, line in itertools.pairwise(lines):
        library = _FROM.search(line) if "signal SIGSEGV" in previous else None
        if library:
            yield _PrintedFrame(_frame(library[1]), line)


def _gdb_backtrace(lines: Sequence[str]) -> Iterator[_PrintedFrame]:
    """Yield the frames of the backtrace with which these lines start."""
    for number, line in enumerate(lines):
        call = _OF_GDB.match(line)
        if not call:
            continue
        if number > 0 and line.startswith("#0 ") and not lines[number - 1].startswith("#0"):
            return  # another thread's
        next_line = lines[number + 1] if number + 1 < len(lines) else ""
        unwrapped = f"{line} {next_line}" if next_line.startswith("from ") else line
        library = _FROM.search(unwrapped)
        yield _PrintedFrame(_frame(library[1] if library else None, call[1]), unwrapped)


def _pystack_frames(lines: Sequence[str]) -> Iterator[_PrintedFrame]:
    """Yield the native frames of the first thread, which is the one that got the signal."""
    for line in reversed(first_thread_of_pystack(lines)):
        if call := _OF_PYSTACK.search(line):
            function, library = call.groups()
            yield _PrintedFrame(_frame(library, function), line.strip())


def first_thread_of_pystack(lines: Sequence[str]) -> Sequence[str]:
    """Return the lines of the first thread that pystack printed, if it did."""
    starts = [number for number, line in enumerate(lines) if "Traceback for thread" in line]
    if not starts:
        return []
    end = starts[1] if len(starts) > 1 else len(lines)
    return lines[starts[0] : end]


def _kernel_frames(lines: Sequence[str]) -> Iterator[_PrintedFrame]:
    """Yield the one frame that the kernel's first message on a segfault names."""
    for line in lines:
        if library := _OF_THE_KERNEL.search(line):
            yield _PrintedFrame(_frame(library[1]), line)
            return

"""The output, capped: its start, its end, and the lines between that may name a failure."""

import re
from typing import NamedTuple

PIECE = 1 << 20  # the bytes that are read, or dropped, at a time
_EDGE = 64 * 1024  # the bytes that are kept of the start, and of the end
# Each has its own allowance, so that a flood of one cannot hide the others.
_MARKS = (b"Error: ", b"CUDA ", b"[Errno ", b"what(): ")
_LINES_OF_A_MARK = 50
_LOOKS_IN_A_PIECE = 20
_REACH = 250  # the bytes of a line that are kept on either side of a mark's start


class _Line(NamedTuple):
    position: int
    text: bytes


class CappedOutput:
    """Collects output of any length in bounded memory."""

    def __init__(self) -> None:
        self._start = b""
        self._end = bytearray()
        # By mark, and then by the line without its numbers.
        self._between: dict[bytes, dict[bytes, _Line]] = {mark: {} for mark in _MARKS}
        self._dropped = 0

    def add(self, data: bytes) -> None:
        room = _EDGE - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        if len(self._end) > PIECE:
            self._drop_all_but_the_end()

    def _drop_all_but_the_end(self) -> None:
        excess = len(self._end) - _EDGE
        newline = self._end.rfind(b"\n", excess // 2, excess)
        cut = newline + 1 if newline >= 0 else excess
        for mark in _MARKS:
            self._keep_lines(mark, cut)
        self._dropped += cut
        del self._end[:cut]

    def _keep_lines(self, mark: bytes, cut: int) -> None:
        """Keep the lines before `cut` that have a mark, in place of older ones if need be.

        Only so many of a piece are looked at, so that no output can make this slow.
        """
        kept = self._between[mark]
        data = self._end
        searched_to = 0
        for _ in range(_LOOKS_IN_A_PIECE):
            mark_at = data.find(mark, searched_to, cut)
            if mark_at < 0:
                return
            before = data[max(0, mark_at - _REACH) : mark_at].rpartition(b"\n")[2]
            after = data[mark_at : mark_at + _REACH].partition(b"\n")[0]
            searched_to = mark_at + len(after)
            line = _Line(self._dropped + mark_at - len(before), bytes(before + after))
            shape = re.sub(rb"\d+", b"", line.text)
            kept.pop(shape, None)  # so that it becomes the newest
            kept[shape] = line
            if len(kept) > _LINES_OF_A_MARK:
                oldest = next(iter(kept))
                del kept[oldest]

    def text(self) -> str:
        """Return the output, with a notice where some of it was left out."""
        if len(self._end) > 2 * _EDGE:
            self._drop_all_but_the_end()
        return (self._start + self._gap() + self._end).decode(errors="backslashreplace")

    def _gap(self) -> bytes:
        """Return what stands for the part that was dropped."""
        if not self._dropped:
            return b""
        lines: list[_Line] = []
        for kept in self._between.values():
            lines.extend(kept.values())
        # A line with two marks was kept for each.
        by_position = {line.position: line.text for line in sorted(lines)}
        notice = b"[rlmatrix: %d bytes left out, apart from the lines up to the next mark]"
        gap = b"\n".join([notice % self._dropped, *by_position.values(), b"[rlmatrix: end]"])
        return b"\n" + gap + b"\n"

"""The output, capped: its start, its end, and any lines between that look like errors."""

import re

_EDGE = 64 * 1024
_MAX_LINES_BETWEEN = 200
_WORDS = b"error fatal fault assert abort kill sigsegv sigbus memory oom what() leaked".split()


class CappedOutput:
    def __init__(self) -> None:
        self._start, self._end = b"", b""
        self._between: dict[bytes, bytes] = {}
        self._dropped = 0

    def add(self, data: bytes) -> None:
        room = _EDGE - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        if len(self._end) > 2 * _EDGE:
            excess = len(self._end) - _EDGE
            cut = self._end.rfind(b"\n", excess // 2, excess) + 1 or excess
            self._drop(self._end[:cut])
            self._end = self._end[cut:]

    def _drop(self, data: bytes) -> None:
        self._dropped += len(data)
        lowered = data.lower()
        words = [word for word in _WORDS if word in lowered]
        if not words or len(self._between) >= _MAX_LINES_BETWEEN:
            return
        for line in data.splitlines():
            if len(self._between) < _MAX_LINES_BETWEEN and any(w in line.lower() for w in words):
                # Lines that differ only in numbers count once, so a flood cannot hide the cause.
                self._between.setdefault(re.sub(rb"\d+", b"", line[:300]), line[:500])

    def text(self) -> str:
        gap = b""
        if self._dropped:
            notice = b"[rlmatrix: %d bytes left out, apart from the lines up to the next mark]"
            lines = [b"", notice % self._dropped, *self._between.values(), b"[rlmatrix: end]", b""]
            gap = b"\n".join(lines)
        return (self._start + gap + self._end).decode(errors="backslashreplace")

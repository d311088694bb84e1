"""What the supervisor prints for the host while the trial runs: its progress, and its output."""

import codecs
import contextlib
import json
import os
from collections.abc import Callable
from typing import Any

from rlmatrix_harness.supervisor.passed import Masker

_INTERVAL = 1  # seconds
_MOST_AT_ONCE = 32_000  # characters
_LONGEST_LINE = 1000  # container runtimes split long lines


class LiveFeed:
    """Prints whichever of the two the request asks for, once a second."""

    def __init__(self, request: dict[str, Any], masker: Masker) -> None:
        self._masker = masker
        self._prints_progress = request.get("prints_progress")
        self._prints_output = request.get("streams")
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._due_at = 0.0
        self._last_progress = ""
        self._unsent = ""
        self._lines_sent = 0

    def add(self, output: bytes) -> None:
        """Keep output for the next printing, without its middle if there is too much."""
        if self._prints_output:
            self._unsent += self._decoder.decode(output)
            if len(self._unsent) > _MOST_AT_ONCE:
                half = _MOST_AT_ONCE // 2
                self._unsent = f"{self._unsent[:half]}\n[...]\n{self._unsent[-half:]}"

    def print_if_due(self, now: float, progress: Callable[[], str]) -> None:
        """Print the new output, and the progress if that has changed."""
        # The time can also be earlier, since each session has a clock of its own.
        if self._due_at - _INTERVAL <= now < self._due_at:
            return
        self._due_at = now + _INTERVAL
        self.flush()
        if not self._prints_progress:
            return
        words = self._masker.mask_json(progress())
        if words != self._last_progress:
            self._last_progress = words
            _print(f"progress {words}")

    def flush(self) -> None:
        """Print the new output in numbered lines, as the host reads the log's end repeatedly."""
        for start in range(0, len(self._unsent), _LONGEST_LINE):
            self._lines_sent += 1
            text = self._unsent[start : start + _LONGEST_LINE]
            _print(f"output {self._lines_sent} {json.dumps(text)}")
        self._unsent = ""


def _print(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{line}\n".encode(errors="replace"))

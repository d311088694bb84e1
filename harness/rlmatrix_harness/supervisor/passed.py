"""Takes the values of `pass_env`, and keeps them out of all that the supervisor writes.

The host masks them again, with their other spellings. But only here is the output still whole,
and a pod's log is stored before the host reads it.
"""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_MASK = "***"
_SHORTEST = 8  # a shorter value could be part of any word, so it is left to the host


def take(folder: Path) -> dict[str, str]:
    """Return the variables that the host passed, and remove them from where they came."""
    text = os.environ.pop("RLMATRIX_PASSED", "{}")
    path = folder / "passed.json"
    if path.exists():
        text = path.read_text()
        path.unlink()
    return dict(json.loads(text))


def fill_in(argument: str, variables: dict[str, str]) -> str:
    """Return an argument of an export, with the credentials that were taken out of it."""
    placeholder = r"\$\{(RLMATRIX_SECRET_\d+)\}"
    return re.sub(placeholder, lambda match: variables.get(match[1], _MASK), argument)


class Masker:
    """Replaces the passed values with asterisks."""

    def __init__(self, values: Iterable[str]) -> None:
        long_enough = (value for value in values if len(value) >= _SHORTEST)
        self._values = sorted(long_enough, key=len, reverse=True)
        self._encoded = [os.fsencode(value) for value in self._values]
        self._held = b""

    def mask_bytes(self, data: bytes) -> bytes:
        for value in self._encoded:
            data = data.replace(value, _MASK.encode())
        return data

    def mask_stream(self, piece: bytes) -> bytes:
        """Return the next piece of a stream, masked.

        An end that may be the start of a value is held back, until the next piece or `flush`.
        """
        if not self._values:
            return piece
        data = self.mask_bytes(self._held + piece)
        cut = self._start_of_open_end(data)
        self._held = data[cut:]
        return data[:cut]

    def _start_of_open_end(self, data: bytes) -> int:
        """Return where a value may have begun that goes on past the data, or else their length."""
        longest = len(self._encoded[0])
        for start in range(max(0, len(data) - longest), len(data)):
            if any(value.startswith(data[start:]) for value in self._encoded):
                return start
        return len(data)

    def flush(self) -> bytes:
        """Return what was held back of the stream."""
        held = self._held
        self._held = b""
        return held

    def mask_json(self, content: Any) -> Any:
        """Return the content with each of its strings masked, but for the keys."""
        if not self._values:
            return content
        if isinstance(content, dict):
            return {key: self.mask_json(item) for key, item in content.items()}
        if isinstance(content, list | tuple):
            return [self.mask_json(item) for item in content]
        if isinstance(content, str):
            for value in self._values:
                content = content.replace(value, _MASK)
        return content

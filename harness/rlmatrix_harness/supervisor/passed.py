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
    text, path = os.environ.pop("RLMATRIX_PASSED", "{}"), folder / "passed.json"
    if path.exists():
        text = path.read_text()
        path.unlink()
    return dict(json.loads(text))


def filled_in(word: str, variables: dict[str, str]) -> str:
    """Return an argument of an export, with the credentials that were taken out of it."""
    return re.sub(
        r"\$\{(RLMATRIX_SECRET_\d+)\}", lambda place: variables.get(place[1], _MASK), word
    )


class Hider:
    def __init__(self, values: Iterable[str]) -> None:
        long_enough = (value for value in values if len(value) >= _SHORTEST)
        self._values = sorted(long_enough, key=len, reverse=True)
        self._encoded = [os.fsencode(value) for value in self._values]
        self._held = b""

    def in_bytes(self, data: bytes) -> bytes:
        for value in self._encoded:
            data = data.replace(value, _MASK.encode())
        return data

    def in_stream(self, piece: bytes) -> bytes:
        """Hold back an end that may be the start of a value, until the next piece or `flush`."""
        if not self._values:
            return piece
        data = self.in_bytes(self._held + piece)
        starts = range(max(0, len(data) - len(self._encoded[0])), len(data))
        open_ends = (n for n in starts if any(v.startswith(data[n:]) for v in self._encoded))
        cut = next(open_ends, len(data))
        self._held = data[cut:]
        return data[:cut]

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held

    def in_json(self, content: Any) -> Any:
        if not self._values:
            return content
        if isinstance(content, dict):
            return {key: self.in_json(item) for key, item in content.items()}
        if isinstance(content, list | tuple):
            return [self.in_json(item) for item in content]
        for value in self._values if isinstance(content, str) else ():
            content = content.replace(value, _MASK)
        return content

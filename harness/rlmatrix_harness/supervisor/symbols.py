"""The names of native functions as their source has them, and which of them recurs in a stack."""

import ctypes
import functools
import re
from collections import Counter
from typing import Any

_LEAST_RECURRENCE = 3
_INNERMOST_GROUP = re.compile(r"\([^()]*\)|<[^<>]*>")


@functools.cache
def _demangler() -> Any:
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_char_p  # never freed, since a trial names few functions
    return function


def demangle(symbol: bytes) -> str:
    """Return a C++ function's name without its arguments, or any other symbol as it is."""
    name = _demangler()(symbol, None, None, None) if symbol.startswith(b"_Z") else None
    if not name:
        return symbol.decode(errors="replace")
    text: str = name.decode(errors="replace").replace("(anonymous namespace)::", "")
    while _INNERMOST_GROUP.search(text):
        text = _INNERMOST_GROUP.sub("", text)
    return re.sub(r"( const| \[clone [^\]]*\])+$", "", text)


def recurring(frames: list[dict[str, Any]]) -> str:
    """Name what overflowed a stack. Which of a cycle's functions met the end of it is chance."""
    for key in ("symbol", "library"):
        counts = Counter(frame[key] for frame in frames if frame.get(key))
        if names := [name for name, count in counts.items() if count >= _LEAST_RECURRENCE]:
            return str(min(names))
    return "native code"

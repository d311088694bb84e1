"""Makes text from logs, scripts and tools safe to show."""

import re

from rlmatrix.model import credentials

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Return the text without terminal escapes and control characters."""
    return _UNPRINTABLE.sub("", _ESCAPES.sub("", text))


def without_url_paths(text: str) -> str:
    """Cut each web address down to its host, since a private index may have a token in its path."""
    return re.sub(r"(https?://[^\s/`'\"]+)/[^\s`'\")]+", r"\1/...", text)


def one_line(text: str, limit: int = 400) -> str:
    """Return the text as one printable line, masked and cut to the limit."""
    line = " ".join(credentials.masked(printable(text)).split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


def duration(seconds: float) -> str:
    """Return a length of time in round words, such as "5 min" or "2.5 hours"."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} hours"


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 test" or "2 processes"."""
    if count == 1:
        return f"{count} {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count} {noun}{ending}"

"""Makes text from logs, scripts and tools safe to show."""

import re

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("", _ESCAPES.sub("", text))


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def one_line(text: str, limit: int = 400) -> str:
    line = " ".join(without_credentials(printable(text)).split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"

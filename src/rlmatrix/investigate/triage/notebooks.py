"""Rewrites IPython's tracebacks as Python's own, which the rules are written for."""

import re
from collections.abc import Iterable, Iterator

from rlmatrix.outcome.messages import TRACEBACK

_HEADER = re.compile(r"\s*(\w+) +Traceback \(most recent call last\)$")
_FRAME = re.compile(r"\s*File (\S+):(\d+), in (?:[\w<>]+\.)*([\w<>]+)")
_LONGEST = 600  # lines, past which it must have been cut short


def as_python_tracebacks(lines: Iterable[str]) -> Iterator[str]:
    exception, held = None, list[str]()
    for line in lines:
        if header := _HEADER.match(line):
            yield from held
            exception, held = header[1], []
        elif not exception:
            yield line
        elif re.match(rf"\s*{exception}(:|$)", line):
            frames = filter(None, map(_FRAME.match, held))
            yield from (TRACEBACK, '  File "<cell>", line 1, in <module>')
            yield from ('  File "{}", line {}, in {}'.format(*each.groups()) for each in frames)
            yield line.strip()
            exception, held = None, []
        elif len(held) < _LONGEST:
            held.append(line)
        else:
            yield from (*held, line)
            exception, held = None, []
    yield from held

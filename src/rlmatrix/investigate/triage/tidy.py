"""Undoes what terminals, launchers, log collectors and Markdown do to a program's output."""

import html
import itertools
import re
import textwrap
from collections import Counter

from rlmatrix.investigate.triage.notebooks import as_python_tracebacks
from rlmatrix.investigate.triage.prefixes import without_prefixes
from rlmatrix.model.text import printable
from rlmatrix.outcome import logs, tracebacks
from rlmatrix.outcome.tracebacks import EXCEPTION, HEADER

FENCE = "```"
AS_INSTALLED = 'File ".../site-packages/'
_FENCE = re.compile(r"\s*(```|~~~)[`~]*\w*\s*$|\s*</?pre>(</?code>)?\s*$")
_FRAME_START = re.compile(r'\s*File( "|$)')
_FRAME = re.compile(r'\s*File ".+", line \d+,? in \S+$')
_EXCEPTION = re.compile(rf"{EXCEPTION}(: |:?$)")
_PACKAGE_FOLDER = re.compile(r'File "(?![^"\n]*-packages/)[^"\n]*/(?=(torch|torchrl|tensordict)/)')
_STRAIGHT_QUOTES = {0x201C: '"', 0x201D: '"'}
_LONGEST_LINE = 4000
_NARROWEST_TERMINAL = 40
_LONGEST_UNWRAPPED = 400  # no more words are joined to a line of this length


def tidy(text: str) -> list[str]:
    """Return the text's lines as the program printed them, as far as that can be told."""
    text = printable(text.replace("\xa0", " ").replace("\ufeff", ""))
    if re.search("&(quot|lt|gt|#34|#39);", text):
        text = html.unescape(text)
    text = re.sub(r"(Name: \S+)\n(?=Version: )", r"\1 ", text)  # pip show
    text = text.translate(_STRAIGHT_QUOTES)
    lines = [line[:_LONGEST_LINE] for line in textwrap.dedent(text).split("\n")]

    lines = _set_fences_apart(_unwrap_columns(lines))
    lines = list(as_python_tracebacks(without_prefixes(lines)))
    # Prefixes may have hidden both fences and wrapping, so those steps come again.
    lines = _unwrap_columns(_set_fences_apart(lines))
    lines = _unwrap_words(lines)
    # An elided path or a checkout is the same package as an installed one.
    return tracebacks.lines_of(_PACKAGE_FOLDER.sub(AS_INSTALLED, "\n".join(lines)))


def _set_fences_apart(lines: list[str]) -> list[str]:
    """Put blank lines around each fence, so that no paragraph runs from output into prose."""
    result: list[str] = []
    for line in lines:
        if _FENCE.match(line):
            result += ["", FENCE, ""]
        elif line.endswith("`") and line.count("`") == 1:  # one backtick may enclose a traceback
            result.append(line[:-1])
        else:
            result.append(line)
    return result


def _unwrap_columns(lines: list[str]) -> list[str]:
    """Join the lines that a terminal broke at its width."""
    return [line for section in _split_at_fences(lines) for line in _unwrap_section(section)]


def _unwrap_section(lines: list[str]) -> list[str]:
    """Join each line of the greatest width to the next, if that looks like a terminal's width.

    A terminal breaks every long line at one width, even in a word, so none near is longer.
    """
    width = max(map(len, lines), default=0)
    # Lines of a table or a progress report are equally long without being broken.
    shapes = [re.sub(r"\d", "0", line) for line in lines]
    repeated = {shape for shape, next_shape in itertools.pairwise(shapes) if shape == next_shape}
    full = [shape for shape in shapes[:-1] if len(shape) == width and shape not in repeated]
    is_a_terminals_width = _NARROWEST_TERMINAL <= width < _LONGEST_LINE and width % 2 == 0
    if not is_a_terminals_width or len(full) < 2:
        return lines

    count_by_start = Counter(shape[:6] for shape in shapes)
    joined: list[str] = []
    previous_is_full = False
    for line, shape in zip(lines, shapes, strict=True):
        starts_anew = HEADER in line or _FRAME_START.match(line) or _EXCEPTION.match(line)
        is_row = count_by_start[shape[:6]] > 2 or line[:1] in "|+"
        is_next_row = is_row and joined and joined[-1][:1] == line[:1]
        if previous_is_full and not starts_anew and not is_next_row:
            joined[-1] += line
        else:
            joined.append(line)
        previous_is_full = len(line) == width and shape not in repeated
    return joined


def _split_at_fences(lines: list[str]) -> list[list[str]]:
    """Return the sections between fences, and each fence as a section by itself."""
    sections: list[list[str]] = [[]]
    for line in lines:
        if _FENCE.match(line):
            sections += [[line], []]
        else:
            sections[-1].append(line)
    return sections


def _unwrap_words(lines: list[str]) -> list[str]:
    """Join two lines only where that completes a frame or a known message."""
    joined = [""]
    for line in lines:
        previous = joined[-1]
        rest = line.strip()
        starts_anew = not rest or HEADER in line or _FRAME_START.match(line)
        if not starts_anew and len(previous) < _LONGEST_UNWRAPPED and _continues(previous, rest):
            is_in_a_path = previous.count('"') == 1 and not previous.endswith("File")
            joined[-1] += rest if is_in_a_path else f" {rest}"
        else:
            joined.append(line)
    return joined[1:]


def _continues(previous: str, rest: str) -> bool:
    """Whether `rest` completes the frame, the header or the message that `previous` began."""
    if _EXCEPTION.match(rest) and not previous.endswith(("Traceback", "recent", "call")):
        return False
    if _FRAME_START.match(previous):
        has_no_function = re.search(r"line \d+$", previous) and not rest.startswith("in ")
        is_complete = _FRAME.match(previous) or has_no_function
        return not is_complete
    together = f"{previous} {rest}"
    if HEADER not in previous and HEADER in together:
        return True
    if re.fullmatch(r"[\w.]*Error:", previous):  # its message starts with a word too long to fit
        return not rest.startswith("==")
    if len(previous) < _NARROWEST_TERMINAL / 2 or not logs.MAY_NAME_A_KIND.search(together):
        return False
    kind = _kind_of_failure(together)
    return kind not in (None, _kind_of_failure(previous), _kind_of_failure(rest))


def _kind_of_failure(line: str) -> str | None:
    """Return the signature of the first failure in a line that is more than a plain error."""
    for failure in logs.failures_in([line]):
        if failure.verdict.outcome != "error":
            return failure.verdict.signature
    return None

"""Takes off what a launcher or a log viewer puts before each line, learning it from the text.

A prefix is fixed text around fields, such as a time or a rank, that vary from line to line. The
process that printed a line is its speaker.
"""

import functools
import itertools
import re
from collections.abc import Iterator

from rlmatrix.outcome import logs
from rlmatrix.outcome.rules import MILD_LEVEL
from rlmatrix.outcome.tracebacks import EXCEPTION, FRAME, HEADER

# These start a line, so whatever stands before one is a prefix.
_LINE_START = re.compile(
    rf"(?:\b\w+Error +)?{re.escape(HEADER[:-1])}| {{0,2}}File \".+\", line \d|Fatal Python error"
    rf"|(?:Current t|T)hread 0x|Timeout \(\d|terminate called|(?<![\w.`])(?P<alone>{EXCEPTION}): "
)
_HEX = r"(?<![^\W_])[0-9a-f]{6,}(?:-[0-9a-f]{4,})*(?![^\W_])"
_NUMBER = r"\d[^\W_]*(?:[-:.,/+]\d[^\W_]*)*"
_DATE_WORD = (
    r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec|[AP]M)\b"
)
_FIELD = f"{_HEX}|{_NUMBER}|{_DATE_WORD}"
_COULD_END_HERE = re.compile(r"\s(?=\S)|[:|>\])](?=[^\W\d])")
# Neighbouring lines can begin alike in what they say, too.
_CONTENT = re.compile(r"torch|tensordict|(?i:python|driver)\W+\d|\bFile |#\d+\s+(0x|$)|^\s*[-+*] $")
_LONGEST_PREFIX = 200
_MOST_PATTERNS = 20
_LAST_LINES_COMPARED = 4  # of each paragraph

_Pattern = re.Pattern[str]
_Prefix = re.Match[str]
# A prefix's pattern, with the values of its fields that tell processes apart.
_Speaker = tuple[_Pattern, tuple[str, ...]]


def without_prefixes(lines: list[str]) -> list[str]:
    """Return the lines without their prefixes.

    Where several processes spoke at once, the lines of each traceback are brought together.
    """
    prefixes = _find_prefixes(lines)
    bare = [
        line[prefix.end() :] if prefix else line
        for line, prefix in zip(lines, prefixes, strict=True)
    ]
    return _gather_tracebacks(bare, _speakers(prefixes))


def _find_prefixes(lines: list[str]) -> list[_Prefix | None]:
    """Return the longest prefix of each line, or None for a line that has none."""
    anywhere = list(itertools.islice(_patterns_before_line_starts(lines), _MOST_PATTERNS))
    prefixes = []
    for _, group in itertools.groupby(lines, key=lambda line: bool(line.strip())):
        paragraph = list(group)
        shared = _pattern_shared_by(paragraph[-_LAST_LINES_COMPARED:])
        patterns = [*anywhere, shared] if shared else anywhere
        for line in paragraph:
            matches = filter(None, (pattern.match(line) for pattern in patterns))
            prefixes.append(max(matches, key=lambda match: match.end(), default=None))
    return prefixes


def _pattern_like(sample: str) -> _Pattern:
    """Return a pattern for the prefixes that differ from this one only in their fields."""
    shape = re.split(rf"(?:(?<=[\[(]) +)?(?:{_FIELD})", sample.strip())
    padding = len(sample) - len(sample.rstrip())
    return _compile_shape(tuple(shape), padding)


@functools.lru_cache(1000)
def _compile_shape(shape: tuple[str, ...], padding: int) -> _Pattern:
    """Return the pattern of a prefix that up to `padding` spaces follow.

    `shape` is the fixed text around the fields that vary. Each field becomes a group.
    """
    fixed_parts = []
    for text in shape:
        words = re.split(r"\s+", text)
        fixed_parts.append(r"\s+".join(map(re.escape, words)))
    # Numbers are padded to a width, so any may have spaces before it.
    pattern = r"\s*" + f" *({_FIELD})".join(fixed_parts)
    pattern = re.sub(r"(?<=\\s[*+]) \*", "", pattern)  # where spaces are allowed already
    ends_in_a_word = not shape[-1] or shape[-1][-1].isalnum()
    if ends_in_a_word:
        pattern += r"(?!\S)"
    return re.compile(rf"{pattern}\s{{0,{padding}}}")


def _patterns_before_line_starts(lines: list[str]) -> Iterator[_Pattern]:
    """Yield a pattern for each prefix that stands before a known start of a line.

    It goes from the end, where the failure is. A neighbouring line must have the prefix too.
    """
    seen = set()
    for number in reversed(range(len(lines))):
        start = _LINE_START.search(lines[number], 0, 2 * _LONGEST_PREFIX + 600)
        if not start:
            continue
        sample = lines[number][: start.start()]
        if not sample.strip() or len(sample) > _LONGEST_PREFIX:
            continue
        pattern = _pattern_like(sample)
        neighbours = lines[max(0, number - 1) : number] + lines[number + 1 : number + 3]
        is_log_level = start["alone"] and MILD_LEVEL.search(sample)
        if pattern not in seen and not is_log_level and any(map(pattern.match, neighbours)):
            seen.add(pattern)
            yield pattern


def _pattern_shared_by(lines: list[str]) -> _Pattern | None:
    """Return the longest start that these lines have in common and that says nothing itself."""
    candidates = _common_starts(lines)
    if not candidates:
        return None
    signatures = _signatures_in(lines)
    for pattern in reversed(candidates):
        bare = [pattern.sub("", line, count=1) for line in lines]
        loses_no_failure = signatures <= _signatures_in(bare)
        if loses_no_failure:
            return pattern
    return None


def _common_starts(lines: list[str]) -> list[_Pattern]:
    """Return a pattern for each start of all these lines that may be a prefix, shortest first."""
    if len(lines) < 2:
        return []
    patterns = []
    for end in _COULD_END_HERE.finditer(lines[-1], 0, _LONGEST_PREFIX):
        sample = re.sub(r"\s+$", " ", lines[-1][: end.end()])  # more spaces are an indent
        if not sample.strip():
            continue
        pattern = _pattern_like(sample)
        if not all(map(pattern.match, lines)):
            break
        is_chance = len(lines) == 2 and re.fullmatch("[A-Za-z ]+", sample)  # of two sentences
        is_content = _CONTENT.search(sample) or MILD_LEVEL.search(sample)
        if not (is_chance or is_content or logs.GOES_ON.search(f"{sample}0")):
            patterns.append(pattern)
    return patterns


def _signatures_in(lines: list[str]) -> set[str | None]:
    return {failure.verdict.signature for failure in logs.failures_in(lines)}


def _speakers(prefixes: list[_Prefix | None]) -> list[_Speaker | None]:
    """Return the speaker of each line, or None for a line without a prefix."""
    values_by_field: dict[tuple[_Pattern, int], list[str]] = {}
    for prefix in filter(None, prefixes):
        for index, value in enumerate(prefix.groups()):
            values_by_field.setdefault((prefix.re, index), []).append(value)
    naming_fields = {field for field, values in values_by_field.items() if _names_a_speaker(values)}

    def speaker_of(prefix: _Prefix) -> _Speaker:
        fields = enumerate(prefix.groups())
        names = [value for index, value in fields if (prefix.re, index) in naming_fields]
        return prefix.re, tuple(names)

    return [speaker_of(prefix) if prefix else None for prefix in prefixes]


def _names_a_speaker(values: list[str]) -> bool:
    """Whether a field comes back to a few values, as a rank does. A time or a count moves on."""
    distinct = len(set(values))
    runs = len(list(itertools.groupby(values)))
    recurs = runs > distinct
    has_few_values = distinct <= len(values) / 3
    is_a_time = re.search(r"\d:\d", values[0])
    return recurs and has_few_values and not is_a_time


def _gather_tracebacks(lines: list[str], speakers: list[_Speaker | None]) -> list[str]:
    """Move the lines of each traceback up to its header, past those of other speakers."""
    blocks: list[list[str]] = []
    unfinished: dict[_Speaker | None, list[str]] = {}  # each speaker's traceback so far
    for line, speaker in zip(lines, speakers, strict=True):
        if HEADER in line or speaker not in unfinished:
            blocks.append([line])
            if speaker and HEADER in line:
                unfinished[speaker] = blocks[-1]
            continue
        traceback = unfinished[speaker]
        follows_a_frame = FRAME.match(traceback[-1])
        is_source = line[:1].isspace() or (follows_a_frame and not re.match(EXCEPTION, line))
        traceback.append(line)
        if not is_source and not FRAME.match(line):
            del unfinished[speaker]
    return [line.rstrip() for block in blocks for line in block]

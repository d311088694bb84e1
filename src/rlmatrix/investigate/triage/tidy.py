"""Undoes what terminals, launchers, log collectors and Markdown do to a program's output."""

import html
import re
import textwrap
from collections import Counter

from rlmatrix.investigate.triage.notebooks import as_python_tracebacks
from rlmatrix.model.text import printable
from rlmatrix.outcome.messages import TRACEBACK, rule_for

_TIME = r"\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:?\d\d)?"
_STAMP = rf"(\d{{4}}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{{2}} [ \d]\d )?{_TIME}"
_DECORATION = re.compile(
    rf"\[{_STAMP}\]:? ?|{_STAMP}( (stdout|stderr) [FP]| \S+ [\w.-]+\[\d+\]:| [|-]|:)?( |$)"
    rf"|[^\t]+\t[^\t]+\t(?={_STAMP})"
    r"|\[ *\d+\.\d{3,}\] |>(?!>>) ?| *[|+] (?=\s*(Traceback|File \"))"
)
_SPEAKER = re.compile(
    r"\[(rank|default|worker|node|gpu)?[ _-]?\d+(,\d+)?\](<std\w+>)?: ?|\[pod/\S+\] "
    r"|\([\w.]* ?pid=\d+[^)]*\) | *\d{1,4}: |[\w.-]+[-_]\d+ +\| ",
    re.IGNORECASE,
)
_FENCE = re.compile(r"\s*(```|~~~)[`~]*\w*\s*$|\s*</?(details|summary|pre|code)>\s*$")
_FRAME_START = re.compile(r'\s*File( "|$)')
_FRAME = re.compile(r'\s*File ".+", line \d+,? in \S+$')
_EXCEPTION = re.compile(
    r"([\w.<>]+\.)?(\w*(Error|Exception|Interrupt|Exit|Warning|Empty|Expired|Iteration)"
    r"|[A-Z]\w+(?=: ))(: |:?$)"
)
_INDENTED_DUMP = re.compile(r"^\s+(?=Fatal Python error|Timeout \(|.*\(most recent call first\))")
_PACKAGE_FOLDER = re.compile(r'File "(?![^"]*-packages/)[^"]*/(?=(torch|torchrl|tensordict)/)')
AS_INSTALLED = 'File ".../site-packages/'
_CUT_TRACEBACK = "Traceback, without its exception:"
_LONGEST_LINE, _NARROWEST_TERMINAL = 4000, 40


def tidy(text: str) -> list[str]:
    text = printable(re.sub("\r\n?", "\n", text).replace("\xa0", " ").replace("\ufeff", ""))
    if re.search("&(quot|lt|gt|#34|#39);", text):
        text = html.unescape(text)
    text = re.sub(r"(Name: \S+)\n(?=Version: )", r"\1 ", text)  # pip show
    text = text.translate({0x201C: '"', 0x201D: '"'})
    lines = _unwrap_columns([line[:_LONGEST_LINE] for line in textwrap.dedent(text).split("\n")])
    lines = [_INDENTED_DUMP.sub("", line) for line in as_python_tracebacks(_by_speaker(lines))]
    lines = ["" if _FENCE.match(line) else line for line in _unwrap_columns(lines)]
    lines = _restore_tracebacks(_unwrap_words(lines))
    # An elided path or a checkout is the same package as an installed one.
    return [_PACKAGE_FOLDER.sub(AS_INSTALLED, line) for line in lines]


def _unwrap_columns(lines: list[str]) -> list[str]:
    """A terminal breaks every long line at one width, even in a word, so none near is longer."""
    joined: list[str] = []
    for paragraph in _paragraphs(lines):
        width = max(map(len, paragraph), default=0)
        full = [line for line in paragraph[:-1] if len(line) == width]
        # Lines of a table or a progress report are equally long without being broken.
        starts = Counter(re.sub(r"\d", "0", line[:6]) for line in paragraph)
        is_wrapped = (
            _NARROWEST_TERMINAL <= width < _LONGEST_LINE and len(full) >= 2 and width % 2 == 0
        )
        continues = False
        for line in paragraph:
            is_own_line = TRACEBACK in line or _FRAME_START.match(line) or _EXCEPTION.match(line)
            is_row = starts[re.sub(r"\d", "0", line[:6])] > 2 or line[:1] in "|+"
            if continues and not is_own_line and not (is_row and joined[-1][:1] == line[:1]):
                joined[-1] += line
            else:
                joined.append(line)
            continues = is_wrapped and len(line) == width
    return joined


def _paragraphs(lines: list[str]) -> list[list[str]]:
    found: list[list[str]] = [[]]
    for line in lines:
        if _FENCE.match(line):
            found += [[line], []]
        else:
            found[-1].append(line)
    return found


def _by_speaker(lines: list[str]) -> list[str]:
    """Takes prefixes off, and keeps together the lines of a traceback that ranks interleave."""
    blocks: list[list[str]] = []
    unfinished: dict[str, list[str]] = {}
    for line in lines:
        speaker = ""
        while (found := _DECORATION.match(line) or _SPEAKER.match(line)) and found[0]:
            speaker += found[0].strip() if found.re is _SPEAKER else ""
            line = line[found.end() :]
        line = line.rstrip()
        if block := unfinished.get(speaker):
            block.append(line)
            if _EXCEPTION.match(line):
                del unfinished[speaker]
        else:
            blocks.append([line])
            if speaker and TRACEBACK in line:
                unfinished[speaker] = blocks[-1]
    return [line for block in blocks for line in block]


def _unwrap_words(lines: list[str]) -> list[str]:
    """Joins two lines only where that completes a frame or a known message."""
    joined = [""]
    for line in lines:
        last, rest = joined[-1], line.strip()
        starts_anew = not rest or TRACEBACK in line or _FRAME_START.match(line)
        if not starts_anew and len(last) < 400 and _continues(last, rest):
            in_path = last.count('"') == 1 and not last.endswith("File")
            joined[-1] += rest if in_path else f" {rest}"
        else:
            joined.append(line)
    return joined[1:]


def _continues(last: str, rest: str) -> bool:
    if _EXCEPTION.match(rest) and not last.endswith(("Traceback", "recent", "call")):
        return False
    if _FRAME_START.match(last):
        is_complete = _FRAME.match(last) or (re.search(r"line \d+$", last) and rest[:3] != "in ")
        return not is_complete
    if TRACEBACK not in last and TRACEBACK in f"{last} {rest}":
        return True
    if re.fullmatch(r"[\w.]*Error:", last):  # its message starts with a word too long to fit
        return not rest.startswith("==")
    if len(last) < _NARROWEST_TERMINAL / 2 or not (whole := rule_for(f"{last} {rest}", "")):
        return False
    return whole not in (rule_for(last, ""), rule_for(rest, ""))


def _restore_tracebacks(lines: list[str]) -> list[str]:
    """Python indents all of a traceback but its first and last lines; pasting changes that."""
    restored: list[str] = []
    indent, after_frame = None, False
    for number, line in enumerate(lines):
        text = line.strip()
        if TRACEBACK in line:
            indent = len(line) - len(line.lstrip())
        elif indent is not None:
            is_source = after_frame and len(line) - len(line.lstrip()) > indent + 2
            text = text.removeprefix("| ") if _EXCEPTION.match(text[2:]) else text
            if _EXCEPTION.match(text) and not is_source:
                line, indent = text, None
            elif any(_FRAME.match(each) for each in lines[max(0, number - 4) : number + 3]):
                line = f"  {text}" if _FRAME.match(line) else f"    {text}"
            else:  # it was cut short, and what follows is something else
                start = max(i for i, each in enumerate(restored) if TRACEBACK in each)
                restored[start] = _CUT_TRACEBACK
                indent = None
        after_frame = bool(_FRAME.match(line))
        restored.append(line)
    return restored

"""A document as plain text."""

import textwrap
from collections.abc import Iterable

from tabulate import tabulate

from rlmatrix.model.text import printable
from rlmatrix.report.document import (
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Headline,
    Paragraph,
    Table,
    Text,
)

_WIDTH = 100
_LAST_COLUMN_OF_A_LIST = 70


def render(blocks: Iterable[Block]) -> str:
    return "\n\n".join(_render_each(blocks)) + "\n"


def _render_each(blocks: Iterable[Block]) -> list[str]:
    """Return the text of each block that has any."""
    texts = [_render_block(block) for block in blocks]
    return [text for text in texts if text]


def _render_block(block: Block) -> str:
    match block:
        case Heading(text):
            line = _as_line(text)
            underline = "=" * min(len(line), _WIDTH)
            return f"{line}\n{underline}"
        case Headline(parts):
            return _render_headline(parts)
        case Paragraph(text):
            return _wrap(text)
        case Bullets(items):
            return "\n".join(_wrap(item, marker="- ") for item in items)
        case Table():
            return _render_table(block)
        case Code():
            return _render_code(block)
        case Fold(summary, inner):
            body = "\n".join(_render_each(inner))
            return f"{_as_line(summary)}\n{textwrap.indent(body, '  ')}"


def _as_line(text: Text) -> str:
    return printable(str(text)).replace("\n", " ")


def _wrap(text: Text, marker: str = "", *, break_long_words: bool = False) -> str:
    """Wrap text behind a marker. By default a path or a command stays whole, however long."""
    return textwrap.fill(
        _as_line(text),
        _WIDTH,
        initial_indent=marker,
        subsequent_indent=" " * len(marker),
        break_on_hyphens=False,
        break_long_words=break_long_words,
    )


def _render_headline(parts: Iterable[str]) -> str:
    """Join the parts, and break lines between them where that is enough."""
    lines: list[str] = []
    for part in map(_as_line, parts):
        if lines and len(f"{lines[-1]} · {part}") <= _WIDTH:
            lines[-1] += f" · {part}"
        else:
            lines.append(part)
    return "\n".join(_wrap(line, break_long_words=True) for line in lines)


def _render_table(table: Table) -> str:
    rows = [[_as_line(text) for text in row] for row in table.rows]
    if table.has_headers:
        headers = [_as_line(header) for header in table.headers]
        return tabulate(rows, headers, disable_numparse=True)
    for row in rows:
        row[-1] = textwrap.fill(row[-1], _LAST_COLUMN_OF_A_LIST)
    return tabulate(rows, tablefmt="plain", disable_numparse=True)


def _render_code(code: Code) -> str:
    if code.is_a_script:  # the command beside it writes it to a file
        return ""
    indent = "" if code.is_to_paste else "  "
    return "\n".join(indent + _as_line(line) for line in code.lines)

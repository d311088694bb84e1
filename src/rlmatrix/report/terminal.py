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

_WIDTH, _LAST_COLUMN_OF_A_LIST = 100, 70


def render(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def _line(text: Text) -> str:
    return printable(str(text)).replace("\n", " ")


def _wrap(text: Text, first: str = "", rest: str | None = None) -> str:
    return textwrap.fill(
        _line(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_on_hyphens=False,
        break_long_words=rest is not None,  # elsewhere a path or a command must stay whole
    )


def _headline(parts: Iterable[str]) -> str:
    lines = list[str]()
    for part in map(_line, parts):
        is_room = lines and len(f"{lines[-1]} · {part}") <= _WIDTH
        lines.append(f"{lines.pop()} · {part}" if is_room else part)
    return "\n".join(_wrap(line, rest="") for line in lines)


def _table(table: Table) -> str:
    cells = [[_line(cell) for cell in row] for row in table.rows]
    if table.has_headers:
        return tabulate(cells, [*map(_line, table.headers)], disable_numparse=True)
    wrapped = [[*row[:-1], textwrap.fill(row[-1], _LAST_COLUMN_OF_A_LIST)] for row in cells]
    return tabulate(wrapped, tablefmt="plain", disable_numparse=True)


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"{_line(text)}\n{'=' * min(len(_line(text)), _WIDTH)}"
        case Headline(parts):
            return _headline(parts)
        case Paragraph(text):
            return _wrap(text)
        case Bullets(items):
            return "\n".join(_wrap(item, "- ") for item in items)
        case Table():
            return _table(block)
        case Code(is_a_script=True):  # the command beside it writes it to a file
            return ""
        case Code(lines, is_to_paste):
            return "\n".join(("" if is_to_paste else "  ") + _line(line) for line in lines)
        case Fold(summary, inner):
            texts = filter(None, map(_block, inner))
            return f"{_line(summary)}\n" + textwrap.indent("\n".join(texts), "  ")

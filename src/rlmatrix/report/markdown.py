"""A document as GitHub's Markdown, in which no text can become markup, a link or a mention."""

import re
from collections.abc import Iterable, Sequence

from rlmatrix.model.text import printable
from rlmatrix.report.document import (
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Headline,
    Link,
    Paragraph,
    Table,
    Text,
)

# GitHub links these after it has read the Markdown, so only an invisible character stops it.
_LINKED = re.compile(r"(@(?=\w)|#(?=\d)|:(?=//|[\w+-]+:)|www(?=\.)|GH(?=-\d))", re.IGNORECASE)
_ZERO_WIDTH_SPACE = 8203
# Only where it would start a tag, an entity, an autolink or a formula, so that the rest reads well.
_HTML = re.compile(r"<(?=[A-Za-z/!?]|[^\s<>]*@)|&(?=#?\w+;)|\$(?=.*\$)")
# What would make code, emphasis, a column, a link or a footnote. An underscore in a word does not.
_MARKUP = re.compile(r"[\\`*|~]|\](?=[(\[])|\[(?=\^)|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(?=[#+=>\[-])|(^\d+)(?=[.)](?: |$))")


def render(blocks: Iterable[Block]) -> str:
    texts = []
    follows_a_dashed_list = False
    for block in blocks:
        # Two lists with the same marker would be read as one.
        marker = "*" if follows_a_dashed_list else "-"
        texts.append(_render_block(block, marker))
        follows_a_dashed_list = isinstance(block, Bullets) and marker == "-"
    return "\n\n".join(texts) + "\n"


def _escape_html(text: str) -> str:
    """Return the text on one line, with entities where it would become HTML or be linked."""
    line = " ".join(printable(text).split())
    # NUL stands for an entity's "#" until the end, or `_LINKED` would take that for an issue's.
    line = _HTML.sub(lambda match: f"&\0{ord(match[0])};", line)
    line = _LINKED.sub(lambda match: f"{match[0]}&\0{_ZERO_WIDTH_SPACE};", line)
    return line.replace("\0", "#")


def _escape(text: Text) -> str:
    """Return Markdown that shows the text as it is, anywhere but at the start of a line."""
    if isinstance(text, Link):
        return f"[{_escape(text.text)}]({text.target})"
    return _MARKUP.sub(r"\\\g<0>", _escape_html(text))


def _escape_line(text: Text) -> str:
    """Escape text that starts a line, where it could also open a heading, a list or a quote."""
    if isinstance(text, Link):
        return _escape(text)
    return _STARTS_A_BLOCK.sub(r"\1\\", _escape(text), count=1)


def _render_block(block: Block, list_marker: str) -> str:
    match block:
        case Heading(text):
            return f"### {_escape(text)}"
        case Headline(parts):
            return _escape_line(" · ".join(parts))
        case Paragraph(text):
            return _escape_line(text)
        case Bullets(items):
            return "\n".join(f"{list_marker} {_escape_line(item)}" for item in items)
        case Table():
            return _render_table(block)
        case Code():
            return _render_code(block)
        case Fold():
            return _render_fold(block)


def _render_table(table: Table) -> str:
    lines = [_render_row(table.headers), "|---" * len(table.headers) + "|"]
    lines += [_render_row(row) for row in table.rows]
    return "\n".join(lines)


def _render_row(row: Sequence[Text]) -> str:
    # Not padded, or one wider cell would change every line of a committed table.
    return f"| {' | '.join(map(_escape, row))} |"


def _render_code(code: Code) -> str:
    text = printable("\n".join(code.lines))
    # The fence is longer than any run of backticks inside it, which could otherwise close it.
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    language = "python" if code.is_a_script else "text"
    fenced = f"{fence}{language}\n{text}\n{fence}"
    if code.caption:
        return f"{_escape_line(code.caption)}\n\n{fenced}"
    return fenced


def _render_fold(fold: Fold) -> str:
    summary = _escape_html(fold.summary)
    if fold.anchor:
        summary = f'<a name="{fold.anchor}"></a>{summary}'
    return f"<details><summary>{summary}</summary>\n\n{render(fold.blocks)}\n</details>"

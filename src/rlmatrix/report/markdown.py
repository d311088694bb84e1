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
# Only where it would start a tag, an entity, an autolink or a formula, so that the rest reads well.
_HTML = re.compile(r"<(?=[A-Za-z/!?]|[^\s<>]*@)|&(?=#?\w+;)|\$(?=.*\$)")
_MARKUP = re.compile(r"[\\`*|~]|\](?=[(\[])|\[(?=\^)|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(?=[#+=>\[-])|(^\d+)(?=[.)](?: |$))")


def render(blocks: Iterable[Block]) -> str:
    texts, was_a_list = list[str](), False
    for block in blocks:
        is_a_list = isinstance(block, Bullets)
        # Two lists with the same marker would be read as one.
        marker = "*" if is_a_list and was_a_list else "-"
        texts.append(_block(block, marker))
        was_a_list = is_a_list and marker == "-"
    return "\n\n".join(texts) + "\n"


def _html(text: str) -> str:
    safe = _HTML.sub(lambda found: f"&\0{ord(found[0])};", " ".join(printable(text).split()))
    return _LINKED.sub("\\1&\x008203;", safe).replace("\0", "#")


def _inline(text: Text) -> str:
    if isinstance(text, Link):
        return f"[{_inline(text.text)}]({text.target})"
    return _MARKUP.sub(r"\\\g<0>", _html(text))


def _at_a_start(text: Text) -> str:
    if isinstance(text, Link):
        return _inline(text)
    return _STARTS_A_BLOCK.sub(r"\1\\", _inline(text), count=1)


def _row(cells: Sequence[Text]) -> str:
    """Not padded, or one wider cell would change every line of a committed table."""
    return f"| {' | '.join(map(_inline, cells))} |"


def _block(block: Block, marker: str) -> str:
    match block:
        case Heading(text):
            return f"### {_inline(text)}"
        case Headline(parts):
            return _at_a_start(" · ".join(parts))
        case Paragraph(text):
            return _at_a_start(text)
        case Bullets(items):
            return "\n".join(f"{marker} {_at_a_start(item)}" for item in items)
        case Table(headers, rows):
            return "\n".join([_row(headers), "|---" * len(headers) + "|", *map(_row, rows)])
        case Code(lines):
            text = printable("\n".join(lines))
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            code = f"{fence}{'python' if block.is_a_script else 'text'}\n{text}\n{fence}"
            return f"{_at_a_start(block.caption)}\n\n{code}" if block.caption else code
        case Fold(summary, inner, anchor):
            title = (f'<a name="{anchor}"></a>' if anchor else "") + _html(summary)
            return f"<details><summary>{title}</summary>\n\n{render(inner)}\n</details>"

"""A report as blocks of plain text, which each format then makes safe in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Link:
    text: str
    target: str  # made of rlmatrix's own words, and never of a user's

    def __str__(self) -> str:
        return self.text


Text = str | Link


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Headline:
    """A report's first line."""

    parts: Sequence[str]  # the answer first


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Text]]
    has_headers: bool = True  # a list in columns hides them, except in Markdown


@dataclass(frozen=True)
class Code:
    """Lines that are shown as they are, and never wrapped."""

    lines: Sequence[str]
    is_to_paste: bool = False  # into a file where indents matter
    is_a_script: bool = False  # in Python; a terminal leaves it out
    caption: str | None = None


@dataclass(frozen=True)
class Fold:
    """Blocks that stay closed under their summary, in the formats that can close them."""

    summary: str
    blocks: Sequence["Block"]
    anchor: str | None = None


Block = Heading | Headline | Paragraph | Bullets | Table | Code | Fold

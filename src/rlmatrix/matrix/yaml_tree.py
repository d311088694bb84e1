"""YAML as text, lists and mappings that know their lines.

PyYAML's own loaders would read 3.10 as 3.1, keep the last of two equal keys, and expand aliases
without limit, so the tree is built here from the parser's events.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class YamlProblem(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line = line
        self.cause = cause


class _Mapping(dict[str, Any]):
    lines: dict[str | int, int]


class _List(list[Any]):
    lines: dict[str | int, int]


def parse(data: bytes) -> Any:
    """Return the tree of a file, in which every scalar is text or None. Raises YamlProblem."""
    if len(data) > MAX_BYTES:
        raise YamlProblem(1, f"the file is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        text = data.decode(json.detect_encoding(data))
        text = text.replace("\xa0", " ")  # as pasted from a web page
        return _Builder(yaml.parse(text, _Parser)).document()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise YamlProblem(line, "this is not UTF-8 text; save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = " ".join(part for part in (error.problem, error.context) if part)
        typed = "".join(text.splitlines()[line - 1 : line])
        if "\t" in typed:
            cause += "; indent with spaces, not tabs"
        elif re.search(r"[\[,:-] *(>=?|!=) ?\d", typed):
            cause += "; put a specifier such as '>=2' in quotes"
        raise YamlProblem(line, f"not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlProblem(line, f"not valid YAML: {error.reason}") from None


def line_of(tree: Any, location: Sequence[str | int]) -> int:
    """Return the line of as much of the location as the file has."""
    line = 1
    for step in location:
        if step in getattr(tree, "lines", ()):
            line = tree.lines[step]
            tree = tree[step]
    return line


class _Anchored(NamedTuple):
    value: Any
    size: int  # the number of values in it, with its aliases expanded


class _Builder:
    """Builds a tree from the parser's events, within the limits on depth and size."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, _Anchored] = {}
        self._values = 0

    def document(self) -> Any:
        """Return the tree of the one document that is not empty, or None if there is none."""
        document = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            tree = self._value(next(self._events), depth=1)
            if tree is None:
                continue
            if document is not None:
                raise YamlProblem(_line(event), "a second YAML document; keep to one")
            document = tree
        return document

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise YamlProblem(_line(event), f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise YamlProblem(_line(event), f"no finished anchor &{event.anchor} comes before")
            value, size = self._anchors[event.anchor]
            self._count(size, event)
            return value
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise YamlProblem(_line(event), f"YAML tags such as {event.tag} are not supported")
        before = self._values
        self._count(1, event)
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            value = None if is_null else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._list(depth)
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, size=self._values - before)
        return value

    def _count(self, values: int, event: Any) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            cause = f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values"
            raise YamlProblem(_line(event), cause)

    def _list(self, depth: int) -> _List:
        items = _List()
        items.lines = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = _line(event)
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> _Mapping:
        mapping = _Mapping()
        mapping.lines = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._value(event, depth + 1)
            if not isinstance(key, str):
                raise YamlProblem(_line(event), "a key must be plain text")
            value = self._value(next(self._events), depth + 1)
            if key not in mapping:
                mapping[key] = value
                mapping.lines[key] = _line(event)
            elif depth == 1 and isinstance(mapping[key], _List) and isinstance(value, _List):
                self._count(len(mapping[key]), event)  # each repeat copies the list
                mapping[key] = _join_lists(mapping[key], value)
            else:
                cause = f"duplicate key {key!r}, first given on line {mapping.lines[key]}"
                raise YamlProblem(_line(event), cause)
        _apply_merge_key(mapping)
        return mapping


def _apply_merge_key(mapping: _Mapping) -> None:
    """Replace `<<` with the keys of the mappings that it names, but for those that are given."""
    merged = mapping.pop("<<", [])
    others = merged if isinstance(merged, list) else [merged]
    for other in others:
        if not isinstance(other, _Mapping):
            raise YamlProblem(mapping.lines["<<"], "<< takes a mapping or a list of mappings")
        for key, value in other.items():
            if key not in mapping:
                mapping[key] = value
                mapping.lines[key] = other.lines[key]


def _join_lists(first: _List, more: _List) -> _List:
    """Return the first list, followed by the items of the second that it lacks.

    This lets rows be pasted at the end of a file, with their heading.
    """
    joined = _List(first)
    joined.lines = dict(first.lines)
    known = {repr(item) for item in first}
    for index, item in enumerate(more):
        if repr(item) not in known:
            joined.lines[len(joined)] = more.lines[index]
            joined.append(item)
    return joined


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1

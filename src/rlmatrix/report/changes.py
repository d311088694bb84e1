"""A comparison as document blocks, the worst change first, or as JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rlmatrix.model.text import one_line, plural
from rlmatrix.outcome.signature import parts_of
from rlmatrix.report import as_json, commands, labels, patches, screen
from rlmatrix.report.document import Block, Bullets, Code, Fold, Headline, Paragraph, Table
from rlmatrix.results.cells import grouped
from rlmatrix.results.changes import Change

_HEADERS = ("change", "cell", "before", "after", "CUDA contexts")
_COVERAGE_HEADERS = ("cell", "before", "after")
_COVERAGE_KINDS = ("no longer covered", "newly covered")
_MOST_CAUSES = 3
_MOST_FAILURES = 3
_MOST_OTHERS = 5
_MOST_TESTS = 20


class _Row(NamedTuple):
    """A change in words, in the order of `_HEADERS`."""

    title: str
    cell: str
    before: str
    after: str
    contexts: str


class _Cause(NamedTuple):
    """What alarming changes must share to be reported as one."""

    title: str
    skip_reason: str | None
    signature: str | None


def _title(change: Change) -> str:
    if change.is_worse and change.skip_reason:
        return "no longer runs"
    if change.is_worse:
        return f"{change.kind} (unconfirmed)" if change.is_suspect else change.kind
    if change.skip_reason:
        return "not tested any more" if change.test else "could not run"
    if change.new_failures:
        return "failing, with no baseline"
    if change.fates and change.kind == "failing differently":
        return "with other findings"
    if change.kind == "unchanged" and change.more_contexts:
        return "with more CUDA contexts"
    if change.kind == "no longer covered":
        return "not run this time"
    return change.kind if change.is_supported else f"{change.kind} (few trials)"


def _is_alarming(change: Change) -> bool:
    return bool(change.is_worse or change.skip_reason or change.new_failures)


def _is_news(change: Change) -> bool:
    is_quiet = change.kind in _COVERAGE_KINDS or change.kind == "unchanged"
    return bool(not is_quiet or _is_alarming(change) or change.more_contexts)


def _in_order(changes: Sequence[Change]) -> list[Change]:
    """Sort the changes by importance. Those that are worse come in their order already."""

    def rank(change: Change) -> tuple[bool, ...]:
        return (
            not change.is_worse,
            not _is_alarming(change),
            not _is_news(change),
            not change.new,
            bool(change.old),
        )

    return sorted(changes, key=rank)


def headline(changes: Sequence[Change], *, is_in_doubt: bool = False) -> Headline:
    """Return the answer, how many changes there are of each kind, and the GPUs."""
    titles = Counter(_title(change) for change in _in_order(changes))
    parts = list(patches.verdicts(changes))
    parts += [f"{count} {title}" for title, count in titles.items()]
    if is_in_doubt:
        parts.insert(0, "⚠ Cannot tell")
    elif not any(_is_news(change) for change in changes):
        is_compared = any(change.old and change.new for change in changes)
        parts.insert(0, "✓ No change" if is_compared else "Nothing to compare")
    elif any(_is_alarming(change) for change in changes):
        parts[0] = f"⚠ {parts[0]}"
    new_cells = [change.new for change in changes if change.new]
    if new_cells:
        parts.append(screen.gpus_of(new_cells))
    return Headline(parts)


def first_screen(changes: Sequence[Change], doubts: Sequence[Block] = ()) -> Iterator[Block]:
    """Yield the headline and the changes that matter most. `doubts` are the gate's."""
    yield headline(changes, is_in_doubt=bool(doubts))
    about_bugs = list(patches.lines(changes))
    if about_bugs:
        yield Bullets(about_bugs)
    ordered = _in_order(changes)
    yield from _alarms([change for change in ordered if _is_alarming(change)])
    others = [change for change in ordered if _is_news(change) and not _is_alarming(change)]
    if others and len(others) <= _MOST_OTHERS:
        yield Bullets([_sentence(change) for change in others])
    yield from _lost_tests(changes)
    suspects = [change for change in changes if change.is_suspect]
    if doubts:
        yield from doubts
    elif any(change.next_look for change in suspects):
        yield Paragraph("Unconfirmed: too few trials so far. run --baseline adds more.")
    elif suspects:
        yield Paragraph("Unconfirmed: only more trials of the baseline can tell.")


def _alarms(alarming: Sequence[Change]) -> Iterator[Block]:
    """Describe the first causes. Cells that got worse in the same way are reported once."""
    groups = list(grouped(alarming, _cause_of).values())
    for group in groups[:_MOST_CAUSES]:
        change = group[0]
        text = f"{_sentence(change)}."
        if len(group) > 1:
            noun = "more test" if change.test else "more cell"
            text += f" Also {plural(len(group) - 1, noun)}."
        yield Paragraph(text)
        yield Code([*_evidence(change), f"$ {_command_to_run_again(change)}"])
    if len(groups) > _MOST_CAUSES:
        yield Paragraph(f"And {plural(len(groups) - _MOST_CAUSES, 'more cause')}.")


def _cause_of(change: Change) -> _Cause:
    signature = None
    if change.new_failures:
        signature = change.new_failures[0].signature
        if change.test:  # whose name is in the signature, and would keep equal failures apart
            signature = parts_of(signature)[0]
    return _Cause(_title(change), change.skip_reason, signature)


def _evidence(change: Change) -> list[str]:
    """Return the lines that say why a cell has no verdict, or how it fails."""
    failures = change.new_failures
    lines = []
    if change.skip_reason:
        lines.append(one_line(change.skip_reason))
    for failure in failures[:_MOST_FAILURES]:
        lines.append(f"{failure.outcome}: {failure.signature}")
    if len(failures) > _MOST_FAILURES:
        lines.append(f"and {len(failures) - _MOST_FAILURES} more")
    if len(failures) == 1:
        unindented = [line for line in failures[0].lines if not line.startswith(" ")]
        if unindented:
            lines.append(unindented[-1])
    return lines


def _command_to_run_again(change: Change) -> str:
    seed = None
    if change.new_failures:
        trial = change.new_failures[0].example
        if not trial.probe:  # known bugs run without a seed
            seed = trial.seed
    return commands.rerun_command(change.setup, seed, change.test)


def _lost_tests(changes: Sequence[Change]) -> Iterator[Block]:
    """Name the tests that are gone or skipped, since nothing else would show that they are."""
    tests = dict.fromkeys(change.test for change in changes if change.test and change.skip_reason)
    if len(tests) > 1:
        names = list(tests)[:_MOST_TESTS]
        if len(tests) > _MOST_TESTS:
            names.append(f"and {len(tests) - _MOST_TESTS} more, which `rlmatrix diff` lists")
        yield Paragraph("Tests with a verdict in the baseline, and none now:")
        yield Bullets(names)


def _sentence(change: Change) -> str:
    row = _row(change)
    results = f"was {row.before}, now {row.after or 'no verdict'}" if row.before else row.after
    text = f"{row.cell}: {row.title}; {results}"
    if row.contexts:
        text += f"; CUDA contexts {row.contexts}"
    return text


def details(changes: Sequence[Change], *, with_coverage: bool = True) -> Iterator[Fold]:
    """Yield folds with every change, the new findings, and the cells that only one side ran."""
    news = [change for change in _in_order(changes) if _is_news(change)]
    if len(news) > 1:
        rows = [list(_row(change)) for change in news]
        yield Fold(f"All {len(news)} changes", [Table(_HEADERS, rows)])
    findings = [
        f"{labels.cell_name(change.setup)}: {signature}"
        for change in changes
        for signature in change.new_findings
    ]
    if findings:
        yield Fold(plural(len(findings), "new finding"), [Bullets(findings)])
    if with_coverage:
        yield from _coverage(changes)


def _coverage(changes: Sequence[Change]) -> Iterator[Fold]:
    quiet = [
        change for change in changes if change.kind in _COVERAGE_KINDS and not _is_news(change)
    ]
    for title, group in grouped(quiet, _title).items():
        rows = [[row.cell, row.before, row.after] for row in map(_row, group)]
        yield Fold(f"{plural(len(rows), 'cell')} {title}", [Table(_COVERAGE_HEADERS, rows)])


def _row(change: Change) -> _Row:
    contexts = ""
    if change.more_contexts:
        before, after = change.more_contexts
        contexts = f"{before} to {after}"
    return _Row(
        title=_title(change),
        cell=_cell_name(change),
        before=labels.counts(change.old) if change.old else "",
        after=labels.counts(change.new) if change.new else "",
        contexts=contexts,
    )


def _cell_name(change: Change) -> str:
    """Name the cell or its test, with the versions in which the baseline's stack differs."""
    name = labels.cell_name(change.setup)
    if change.test:
        name = f"{change.test} in {name}"
    if change.old:
        old_versions = [
            f"{axis} {version}"
            for axis, version in change.old.setup.stack.items()
            if axis != "tensordict" and version != change.setup.stack.get(axis)
        ]
        if old_versions:
            name += f", against {' and '.join(old_versions)}"
    return name


def to_json(changes: Sequence[Change], unread: Sequence[str], gate: dict[str, Any]) -> str:
    """Return the JSON of `diff`."""
    entries = [_describe(change) for change in changes]
    return json.dumps({"format": 1, "unread": unread, "gate": gate, "changes": entries}) + "\n"


def _describe(change: Change) -> dict[str, Any]:
    entry: dict[str, Any] = {"change": change.kind}
    if change.test:
        entry["test"] = change.test
    entry |= {
        "regression": change.is_regression,
        "suspect": change.is_suspect,
        "supported": change.is_supported,
        "excuse": change.skip_reason,
        "more_contexts": change.more_contexts,
        "new_findings": change.new_findings,
    }
    if change.fates:
        entry["bugs"] = patches.describe(change.fates)
    entry |= {
        "uncovered": [failure.signature for failure in change.uncovered],
        "old": as_json.describe(change.old) if change.old else None,
        "new": as_json.describe(change.new) if change.new else None,
    }
    return entry

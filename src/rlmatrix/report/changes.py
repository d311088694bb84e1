"""A comparison as document blocks, the worst change first, or as JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rlmatrix.model.text import one_line, plural
from rlmatrix.outcome.signature import parts_of
from rlmatrix.report import as_json, commands, labels, patches, screen
from rlmatrix.report.document import Block, Bullets, Code, Fold, Headline, Paragraph, Table
from rlmatrix.results.cells import Failure, grouped
from rlmatrix.results.changes import Change

_HEADERS = ("change", "cell", "before", "after", "CUDA contexts")
_COVERAGE = ("no longer covered", "newly covered")
_MOST_CAUSES, _MOST_FAILURES, _MOST_OTHERS, _MOST_TESTS = 3, 3, 5, 20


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
    return change.kind + " (few trials)" * (not change.is_supported)


def _is_alarming(change: Change) -> bool:
    return bool(change.is_worse or change.skip_reason or change.new_failures)


def _is_news(change: Change) -> bool:
    is_quiet = change.kind in (*_COVERAGE, "unchanged")
    return bool(not is_quiet or _is_alarming(change) or change.more_contexts)


def _in_order(changes: Sequence[Change]) -> list[Change]:
    """Those that are worse come in their order already."""
    return sorted(
        changes,
        key=lambda c: (
            not c.is_worse,
            not _is_alarming(c),
            not _is_news(c),
            not c.new,
            bool(c.old),
        ),
    )


def headline(changes: Sequence[Change], *, is_in_doubt: bool = False) -> Headline:
    parts = [f"{n} {title}" for title, n in Counter(map(_title, _in_order(changes))).items()]
    parts = [*patches.verdicts(changes), *parts]
    is_compared = any(change.old and change.new for change in changes)
    if is_in_doubt:
        parts.insert(0, "⚠ Cannot tell")
    elif not is_compared and not any(map(_is_news, changes)):
        parts.insert(0, "Nothing to compare")
    elif not any(map(_is_news, changes)):
        parts.insert(0, "✓ No change")
    elif any(map(_is_alarming, changes)):
        parts[0] = f"⚠ {parts[0]}"
    ran = [change.new for change in changes if change.new]
    return Headline([*parts, *[screen.gpus_of(ran)] * bool(ran)])


def first_screen(changes: Sequence[Change], doubts: Sequence[Block] = ()) -> Iterator[Block]:
    """Cells that got worse in the same way are told of once. `doubts` are the gate's."""
    yield headline(changes, is_in_doubt=bool(doubts))
    if lines := [*patches.lines(changes)]:
        yield Bullets(lines)
    by_cause = grouped(
        filter(_is_alarming, _in_order(changes)),
        lambda c: (_title(c), c.skip_reason, *(_cause(c, each) for each in c.new_failures[:1])),
    )
    for alike in [*by_cause.values()][:_MOST_CAUSES]:
        yield from _worse(alike)
    if (more := len(by_cause) - _MOST_CAUSES) > 0:
        yield Paragraph(f"And {plural(more, 'more cause')}.")
    others = [each for each in _in_order(changes) if _is_news(each) and not _is_alarming(each)]
    if others and len(others) <= _MOST_OTHERS:
        yield Bullets([*map(_sentence, others)])
    if lost_tests := [change.test for change in changes if change.test and change.skip_reason]:
        yield from _lost_tests([*dict.fromkeys(lost_tests)])
    suspects = [change for change in changes if change.is_suspect]
    if doubts:
        yield from doubts
    elif any(change.next_look for change in suspects):
        yield Paragraph("Unconfirmed: too few trials so far. run --baseline adds more.")
    elif suspects:
        yield Paragraph("Unconfirmed: only more trials of the baseline can tell.")


def _lost_tests(tests: Sequence[str]) -> Iterator[Block]:
    """Name the tests that are gone or skipped, since nothing else would show that they are."""
    if len(tests) > 1:
        names = list(tests[:_MOST_TESTS])
        if len(tests) > _MOST_TESTS:
            names.append(f"and {len(tests) - _MOST_TESTS} more, which `rlmatrix diff` lists")
        yield Paragraph("Tests with a verdict in the baseline, and none now:")
        yield Bullets(names)


def _cause(change: Change, failure: Failure) -> str:
    return parts_of(failure.signature)[0] if change.test else failure.signature


def _worse(alike: Sequence[Change]) -> Iterator[Block]:
    change, noun = alike[0], "more test" if alike[0].test else "more cell"
    others = f" Also {plural(len(alike) - 1, noun)}." * (len(alike) > 1)
    yield Paragraph(f"{_sentence(change)}.{others}")
    said = [one_line(change.skip_reason)] if change.skip_reason else []
    for failure in change.new_failures[:_MOST_FAILURES]:
        said.append(f"{failure.outcome}: {failure.signature}")
    if (more := len(change.new_failures) - _MOST_FAILURES) > 0:
        said.append(f"and {more} more")
    if len(change.new_failures) == 1:
        said += [line for line in change.new_failures[0].lines if not line.startswith(" ")][-1:]
    first = next((failure.example for failure in change.new_failures), None)
    seed = first.seed if first and not first.probe else None  # known bugs run without one
    yield Code([*said, f"$ {commands.run_again(change.setup, seed, change.test)}"])


def _sentence(change: Change) -> str:
    title, name, before, after, contexts = _row(change)
    results = f"was {before}, now {after or 'no verdict'}" if before else after
    return f"{name}: {title}; {results}" + f"; CUDA contexts {contexts}" * bool(contexts)


def details(changes: Sequence[Change], with_coverage: bool = True) -> Iterator[Fold]:
    if len(news := [*filter(_is_news, _in_order(changes))]) > 1:
        yield Fold(f"All {len(news)} changes", [Table(_HEADERS, [*map(_row, news)])])
    if found := [f"{labels.cell_name(c.setup)}: {e}" for c in changes for e in c.new_findings]:
        yield Fold(plural(len(found), "new finding"), [Bullets(found)])
    quiet = [each for each in changes if each.kind in _COVERAGE and not _is_news(each)]
    for title, alike in grouped(quiet if with_coverage else (), _title).items():
        rows = [_row(change)[1:4] for change in alike]
        yield Fold(f"{plural(len(rows), 'cell')} {title}", [Table(_HEADERS[1:4], rows)])


def _row(change: Change) -> list[str]:
    results = (labels.counts(cell) if cell else "" for cell in (change.old, change.new))
    contexts = "{} to {}".format(*change.more_contexts) if change.more_contexts else ""
    name = f"{change.test} in " * bool(change.test) + labels.cell_name(change.setup)
    now, then = change.setup.stack, (change.old or change).setup.stack
    if moved := [f"{a} {then[a]}" for a in then if a != "tensordict" and then[a] != now.get(a)]:
        name += f", against {' and '.join(moved)}"
    return [_title(change), name, *results, contexts]


def to_json(changes: Sequence[Change], unread: Sequence[str], gate: dict[str, Any]) -> str:
    described = [
        {
            "change": change.kind,
            **({"test": change.test} if change.test else {}),
            "regression": change.is_regression,
            "suspect": change.is_suspect,
            "supported": change.is_supported,
            "excuse": change.skip_reason,
            "more_contexts": change.more_contexts,
            "new_findings": change.new_findings,
            **({"bugs": patches.describe(change.fates)} if change.fates else {}),
            "uncovered": [failure.signature for failure in change.uncovered],
            "old": as_json.describe(change.old) if change.old else None,
            "new": as_json.describe(change.new) if change.new else None,
        }
        for change in changes
    ]
    return json.dumps({"format": 1, "unread": unread, "gate": gate, "changes": described}) + "\n"

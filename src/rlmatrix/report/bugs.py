"""A known bug as a page, as an issue for TorchRL, and as a regression test."""

import re
from collections.abc import Iterator, Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import Stack
from rlmatrix.model.versions import natural
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Code, Heading, Link, Paragraph, Table, Text
from rlmatrix.results.bugs import Presence, presence_on, seen_in, stacks_by_presence
from rlmatrix.results.cells import CellResult, Failure, grouped
from rlmatrix.system import harness

_ANSWERS = {
    Presence.SEEN: ("✗", "Seen on"),
    Presence.ABSENT: ("✓", "Not on"),
    Presence.CANNOT_TELL: ("?", "Not known on"),
    Presence.CANNOT_RUN: ("", "Its case cannot run on"),
}
_UPSTREAM = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+)/\w+/(\d+)")
_TEST = """\
# Fails while this holds: {title}

import subprocess
import sys

{imports}SCRIPT = {script}


{mark}def test_{name}(tmp_path):
    # From a file, since workers import their main module.
    (path := tmp_path / "case.py").write_text(SCRIPT)
    assert subprocess.run([sys.executable, path], timeout=900).returncode == 0
"""


def about(bug: Bug, cells: Sequence[CellResult]) -> Iterator[Block]:
    """Yield what its record says, and where these results have it."""
    facts = {"Costs": bug.cost, "Way round": bug.way_round, "Cause": bug.cause}
    facts |= {"Follows": bug.follows, "Fixed in torchrl": bug.fixed_in}
    items: list[Text] = [f"{name}: {labels.plain(text)}" for name, text in facts.items() if text]
    yield Bullets([*items, *_releases(bug, cells), *links_of(bug)])


def links_of(bug: Bug) -> list[Link]:
    found = filter(None, map(_UPSTREAM.fullmatch, bug.upstream))
    return [Link(f"{link[1]} {link[2]}", link[0]) for link in found]


def _releases(bug: Bug, cells: Sequence[CellResult]) -> Iterator[str]:
    by_presence = stacks_by_presence(cells, bug)
    for presence, (_, words) in _ANSWERS.items():
        if stacks := sorted(by_presence[presence], key=lambda stack: natural(stack.torchrl)):
            yield f"{words}: {', '.join(dict.fromkeys(map(_short_name, stacks)))}"


def _short_name(stack: Stack) -> str:
    return f"torchrl {stack.torchrl} with torch {stack.torch}"


def against_stacks(cells: Sequence[CellResult]) -> Table:
    """Return a row for each bug that was seen, and a column for each stack that was searched."""
    by_stack = grouped(cells, lambda cell: cell.setup.stack.forced(force=False))
    searched = [stack for stack, here in by_stack.items() if any(cell.cases for cell in here)]
    searched.sort(key=lambda stack: (natural(stack.torchrl), stack.sort_key()))
    rows: list[list[Text]] = []
    for bug in seen_in(cells):
        signs = [_ANSWERS[presence_on(by_stack[stack], bug)][0] for stack in searched]
        rows.append([Link(bug.id, f"#{labels.anchor_of(bug)}"), labels.kind(bug), *signs])
    headers = [
        " ".join([s.torchrl, s.torch, s.cuda, s.python, *s.packages.values()]) for s in searched
    ]
    return Table(["bug", "kind", *headers], rows)


def as_an_issue(
    cell: CellResult, failure: Failure, bug: Bug | None, cells: Sequence[CellResult]
) -> list[Block]:
    """Return a report of a finding that can be filed as it is."""
    assert failure.finding and failure.finding.script
    promise = harness.promise_of(failure.finding.symptom)
    should = "The script makes only calls that the documentation allows, and should exit with 0."
    setup = cell.setup
    gpu = "a simulated GPU, and not yet on a card" if setup.simulated else labels.driver(setup)
    blocks: list[Block] = [
        Heading(f"[BUG] {labels.title(bug) if bug else failure.signature}"),
        Heading("What happens"),
        Code(failure.lines),
        Heading("What should happen"),
        Paragraph(
            f"The script should exit with 0. It checks this promise: {labels.plain(promise)}"
            if promise
            else should
        ),
        Heading("To reproduce"),
        Code(failure.finding.script.splitlines(), is_a_script=True),
        Heading("Releases"),
        Paragraph(f"Found by rlmatrix with {labels.stack_name(setup)}, on {gpu}."),
    ]
    if bug:
        blocks += [Bullets([*_releases(bug, cells)]), Heading("Cause and way round")]
        facts = filter(None, [bug.cause, bug.cost and f"It costs: {bug.cost}", bug.way_round])
        blocks.append(Bullets([*map(labels.plain, facts), *links_of(bug)]))
    return blocks


def as_a_test(failure: Failure, bug: Bug | None) -> str:
    """Return a pytest module that runs a finding's script, and so fails until it is fixed."""
    assert failure.finding and failure.finding.script
    script, imports, mark = failure.finding.script, "", ""
    count = max((int(index) + 1 for index in re.findall(r"cuda:(\d)", script)), default=0)
    if "torch.cuda" in script or failure.outcome == "child-cuda":
        count = max(count, 1)
    if count:
        imports = "import pytest\nimport torch\n\n"
        mark = f'@pytest.mark.skipif(torch.cuda.device_count() < {count}, reason="too few GPUs")\n'
    return _TEST.format(
        title=" ".join((labels.title(bug) if bug else failure.signature).split()),
        name=re.sub(r"\W+", "_", bug.id if bug else failure.finding.symptom).lower(),
        script=repr(script) if "'''" in script else f"r'''{script}'''",
        imports=imports,
        mark=mark,
    )

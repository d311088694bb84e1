"""A known bug as a page, as an issue for TorchRL, and as a regression test."""

import re
from collections.abc import Iterator, Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import Stack
from rlmatrix.model.versions import natural_key
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Code, Heading, Link, Paragraph, Table, Text
from rlmatrix.results.bugs import Presence, presence_on, seen_in, stacks_by_presence
from rlmatrix.results.cells import CellResult, Failure, grouped
from rlmatrix.system import harness

_SIGNS = {
    Presence.SEEN: "✗",
    Presence.ABSENT: "✓",
    Presence.CANNOT_TELL: "?",
    Presence.CANNOT_RUN: "",
}
_WORDS = {
    Presence.SEEN: "Seen on",
    Presence.ABSENT: "Not on",
    Presence.CANNOT_TELL: "Not known on",
    Presence.CANNOT_RUN: "Its case cannot run on",
}
_UPSTREAM = re.compile(r"https://github\.com/(?P<repository>[\w.-]+/[\w.-]+)/\w+/(?P<number>\d+)")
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


def summary(bug: Bug, cells: Sequence[CellResult]) -> Bullets:
    """Return what a bug's record says, and where these results have the bug."""
    facts = {
        "Costs": bug.cost,
        "Way round": bug.way_round,
        "Cause": bug.cause,
        "Follows": bug.follows,
        "Fixed in torchrl": bug.fixed_in,
    }
    items = [f"{name}: {labels.plain(text)}" for name, text in facts.items() if text]
    return Bullets([*items, *_releases(bug, cells), *links_of(bug)])


def links_of(bug: Bug) -> list[Link]:
    """Return a link to each of a bug's issues and pull requests on GitHub."""
    links = []
    for url in bug.upstream:
        if match := _UPSTREAM.fullmatch(url):
            links.append(Link(f"{match['repository']} {match['number']}", url))
    return links


def _releases(bug: Bug, cells: Sequence[CellResult]) -> Iterator[str]:
    """Yield a line for the releases that have the bug, one for those that do not, and so on."""
    by_presence = stacks_by_presence(cells, bug)
    for presence, words in _WORDS.items():
        stacks = sorted(by_presence[presence], key=lambda stack: natural_key(stack.torchrl))
        if stacks:
            others = [stack for key in _WORDS if key is not presence for stack in by_presence[key]]
            names = dict.fromkeys(_name_apart_from(others, stack) for stack in stacks)
            yield f"{words}: {', '.join(names)}"


def _name_apart_from(others: Sequence[Stack], stack: Stack) -> str:
    """Return a stack's torchrl and torch, or its whole name if one of the others has those too."""
    if any((other.torchrl, other.torch) == (stack.torchrl, stack.torch) for other in others):
        return str(stack)
    return f"torchrl {stack.torchrl} with torch {stack.torch}"


def against_stacks(cells: Sequence[CellResult]) -> Table:
    """Return a row for each bug that was seen, and a column for each stack that was searched."""
    by_stack = grouped(cells, lambda cell: cell.setup.stack.forced(force=False))
    searched = [stack for stack in by_stack if any(cell.cases for cell in by_stack[stack])]
    searched.sort(key=lambda stack: (natural_key(stack.torchrl), stack.sort_key()))
    rows: list[list[Text]] = []
    for bug in seen_in(cells):
        signs = [_SIGNS[presence_on(by_stack[stack], bug)] for stack in searched]
        rows.append([Link(bug.id, f"#{labels.anchor_of(bug)}"), labels.kind(bug), *signs])
    headers = [
        " ".join([stack.torchrl, stack.torch, stack.cuda, stack.python, *stack.packages.values()])
        for stack in searched
    ]
    return Table(["bug", "kind", *headers], rows)


def as_an_issue(
    cell: CellResult, failure: Failure, bug: Bug | None, cells: Sequence[CellResult]
) -> list[Block]:
    """Return a report of a finding that can be filed as it is."""
    assert failure.finding and failure.finding.script
    setup = cell.setup
    gpu = "a simulated GPU, and not yet on a card" if setup.simulated else labels.driver(setup)
    blocks: list[Block] = [
        Heading(f"[BUG] {_title(failure, bug)}"),
        Heading("What happens"),
        Code(failure.lines),
        Heading("What should happen"),
        Paragraph(_expected_behaviour(failure.finding.symptom)),
        Heading("To reproduce"),
        Code(failure.finding.script.splitlines(), is_a_script=True),
        Heading("Releases"),
        Paragraph(f"Found by rlmatrix with {labels.stack_name(setup)}, on {gpu}."),
    ]
    if bug:
        cost = f"It costs: {bug.cost}" if bug.cost else None
        facts = [labels.plain(fact) for fact in (bug.cause, cost, bug.way_round) if fact]
        blocks += [
            Bullets(list(_releases(bug, cells))),
            Heading("Cause and way round"),
            Bullets([*facts, *links_of(bug)]),
        ]
    return blocks


def _title(failure: Failure, bug: Bug | None) -> str:
    return labels.title(bug) if bug else failure.signature


def _expected_behaviour(symptom: str) -> str:
    if promise := harness.promise_of(symptom):
        return f"The script should exit with 0. It checks this promise: {labels.plain(promise)}"
    return "The script makes only calls that the documentation allows, and should exit with 0."


def as_a_test(failure: Failure, bug: Bug | None) -> str:
    """Return a pytest module that runs a finding's script, and so fails until it is fixed."""
    assert failure.finding and failure.finding.script
    script = failure.finding.script
    imports = ""
    mark = ""
    if gpus := _count_gpus_needed(script, failure.outcome):
        imports = "import pytest\nimport torch\n\n"
        mark = f'@pytest.mark.skipif(torch.cuda.device_count() < {gpus}, reason="too few GPUs")\n'
    return _TEST.format(
        title=" ".join(_title(failure, bug).split()),
        name=re.sub(r"\W+", "_", bug.id if bug else failure.finding.symptom).lower(),
        script=repr(script) if "'''" in script else f"r'''{script}'''",
        imports=imports,
        mark=mark,
    )


def _count_gpus_needed(script: str, outcome: str) -> int:
    indices = [int(index) for index in re.findall(r"cuda:(\d)", script)]
    if indices:
        return max(indices) + 1
    return 1 if "torch.cuda" in script or outcome == "child-cuda" else 0

"""The reference pages stay complete."""

import re
import shlex

import click
import pytest

from bench import ways_round
from docs import findings
from rlmatrix.cli import commands
from rlmatrix.matrix import axes, model
from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.section import Section
from rlmatrix.model.verdict import OUTCOMES
from rlmatrix.plan import bugs
from rlmatrix.report import screen, terminal
from rlmatrix.results.folders import cells_in
from rlmatrix_harness.stress import failures, library
from rlmatrix_harness.stress.options import OPTIONS
from rlmatrix_harness.stress.subjects import SUBJECTS
from support.project import ROOT


def flags():
    for name, command in commands.commands.items():
        yield name
        for option in command.params:
            yield from (
                [*option.opts, *option.secondary_opts] if isinstance(option, click.Option) else []
            )


def keys():
    for section in (*vars(model).values(), *vars(axes).values()):
        if isinstance(section, type) and issubclass(section, Section):
            yield from (field.alias or name for name, field in section.model_fields.items())


def settings():
    for name, builtin in BUILTINS.items():
        yield from (name, *builtin.model.model_fields)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands", flags),
        ("matrix", keys),
        ("scenarios", settings),
        ("outcomes", lambda: OUTCOMES),
    ],
)
def test_every_name_is_documented(page, names):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [name for name in names() if not re.search(rf"`{name}[ `]", text)] == []


def test_the_example_matrix_is_valid(cli, tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/matrix.md").read_text(), re.DOTALL)[1]
    (tmp_path / "matrix.yaml").write_text(example)
    assert "2 stacks, 4 cells" in cli("plan", "--profile=old").out


def anchors_of(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https:)([^)]+)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {link}"
            assert not anchor or anchor in anchors_of(target), f"{page.name} links to {link}"


def first_example(page):
    """A guide's first command of rlmatrix that has its output below it, and that output."""
    text = (ROOT / f"docs/{page}.md").read_text()
    found = re.search(r"^rlmatrix ([^\n]*)\n```\n\n```\n(.*?)```", text, re.DOTALL | re.MULTILINE)
    return shlex.split(found[1]), found[2]


def test_the_guide_to_versions_shows_what_its_command_prints(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    arguments, shown = first_example("versions")
    printed = cli(*arguments).out
    assert [part for part in shown.split("...\n") if part not in printed] == []


def test_every_setting_and_check_of_stress_is_documented():
    text = (ROOT / "docs/stress.md").read_text() + (ROOT / "docs/training.md").read_text()
    checks = [name.replace("_", " ") for name in library.definitions() if failures.is_a_check(name)]
    names = [*OPTIONS, *checks, *(op for subject in SUBJECTS.values() for op in subject.ops)]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_readmes_table_is_that_of_the_published_results():
    start = re.search(r"```\n(\d+ bugs.*?)\.\.\.\n```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert terminal.render(screen.blocks(cells_in(ROOT / "results"))).startswith(start[1])


def test_the_findings_page_is_that_of_the_records():
    text = findings.PAGE.read_text()
    assert findings.with_new_tables(text) == text, "run ./nox -s findings"
    assert [bug.id for bug in bugs.known() if f"../bugs/{bug.id}.yaml" not in text] == []


def test_each_bug_has_its_way_round_in_the_benchmark():
    assert set(ways_round.ways_by_bug()) == {bug.id for bug in bugs.known()}

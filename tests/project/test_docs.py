"""The reference pages stay complete."""

import re

import click
import pytest

from rlmatrix.cli import commands
from rlmatrix.matrix import axes, model
from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.section import Section
from rlmatrix.model.verdict import OUTCOMES
from rlmatrix.model.versions import natural
from rlmatrix.report import labels, screen, terminal
from rlmatrix.results.cells import distinct_failures
from rlmatrix.results.folders import cells_in
from rlmatrix_harness.stress import script
from rlmatrix_harness.stress.cases import SETTINGS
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


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_setting_and_check_of_stress_is_documented():
    text = (ROOT / "docs/stress.md").read_text()
    names = [*SETTINGS, *(each.replace("_", " ") for each in script.all_checks())]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_readmes_table_is_that_of_the_published_results():
    table = terminal.render(screen.blocks(cells_in(ROOT / "results"))).strip()
    assert f"```\n{table}\n```" in (ROOT / "README.md").read_text()


def test_each_published_finding_has_a_row_that_names_the_releases_it_was_seen_on():
    cells = [cell for cell in cells_in(ROOT / "results") if cell.cases]
    releases = sorted({cell.setup.stack.torchrl for cell in cells}, key=natural)
    seen_on = {
        labels.anchor_of(places[0][1]): {cell.setup.stack.torchrl for cell, _ in places}
        for places in distinct_failures(cells).values()
    }
    for row in (ROOT / "docs/findings.md").read_text().splitlines():
        if anchors := re.findall(r"#(finding-\w+)", row):
            said = set()
            for span in row.split(" | ")[1].split(";")[0].split(", "):
                ends = [releases.index(each) for each in span.split(" to ")]
                said.update(releases[ends[0] : ends[-1] + 1])
            assert said == set().union(*map(seen_on.pop, anchors)), row
    assert seen_on == {}

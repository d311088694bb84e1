import itertools
import json
import random
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rlmatrix.report import as_json, changes, commands, junit, labels, layout, markdown, terminal
from rlmatrix.report.axes import explain_failures
from rlmatrix.report.document import Bullets, Fold, Paragraph, Table
from rlmatrix.results.changes import compare
from rlmatrix.results.pools import merge
from support.made_up import HOSTILE, cells, hostile_cells, pool, setup, simulated, skipped


@pytest.mark.parametrize(
    ("made", "shown"),
    [
        (pool(setup(), 20), "ok 20/20 (<14%)"),
        (pool(setup(), 0, 3), "OOM 3/3 (>36%)"),
        (pool(setup(expect="hang"), 0, 1, "hang"), "hang 1/1 (>5%, expected)"),
        (pool(setup(settings={"room": 5}), 1, cuda_contexts=2), "ok 1/1 (<95%), 2 ctx"),
        (pool(setup(settings={"room": 5}), 1, cuda_contexts=0), "ok 1/1 (<95%), 0 ctx"),
        (pool(setup(settings={"room": 5}), 1, cuda_contexts=None), "ok 1/1 (<95%)"),
        (pool(setup(), 1, 2, "not-run"), "ok 1/1 (<95%), 2 not run"),
        (skipped(setup()), "not run"),
    ],
)
def test_how_a_cell_reads(made, shown):
    assert labels.result(cells(made)[0]) == shown


def test_distinct_failures_are_counted_apart():
    pools = [pool(setup(), 0, n, "segfault", signature=name) for n, name in ((1, "a"), (3, "b"))]
    assert labels.result(cells(*merge(pools))[0]) == "segfault 3/4 (24-99%), segfault 1/4 (1.2-76%)"


def finding(failing, passing):
    (only,) = explain_failures(
        cells(*(pool(setup(**s), 0, 3) for s in failing), *(pool(setup(**s), 3) for s in passing))
    )
    return only.partition("]: ")[2]


def test_a_finding_names_the_axis_that_separates():
    failing = [{"torchrl": "0.4.0", "python": python} for python in ("3.10", "3.11")]
    passing = [{"torchrl": "0.9.2", "python": python} for python in ("3.10", "3.11")]
    assert finding(failing, passing) == "OOM only with torchrl 0.4.0; Python makes no difference."


def test_an_axis_is_not_cleared_by_patch_releases_that_both_fail():
    text = finding(
        [{"torch": "2.3.0"}, {"torch": "2.3.1"}], [{"torch": "2.4.1", "torchrl": "0.5.0"}]
    )
    assert "cannot tell" in text and "no difference" not in text


def test_axes_that_moved_together_cannot_be_told_apart():
    text = finding([{}], [{"torch": "2.4.1", "torchrl": "0.5.0"}])
    assert "the data cannot tell" in text
    assert "torch 2.4.1+cu121 torchrl 0.4.0 py3.11 would tell" in text  # 0.5.0 needs torch 2.4


def test_a_finding_claims_no_axis_that_the_data_lacks():
    assert "no one axis" in finding(
        [{}, {"torch": "2.4.1", "python": "3.10"}], [{"torch": "2.4.1"}, {"python": "3.10"}]
    )
    assert (
        "could be chance"
        in explain_failures(cells(pool(setup(), 9, 1), pool(setup(python="3.10"), 10)))[0]
    )
    assert explain_failures(cells(pool(setup(expect="gpu-oom"), 0, 2))) == []


def test_noise_is_seldom_blamed_on_an_axis_without_a_caveat():
    dice = random.Random(1)

    def blames():
        failures = [sum(dice.random() < 0.03 for _ in range(20)) for _ in range(10)]
        made = cells(*(pool(setup(torch=f"2.{n}.0"), 20 - k, k) for n, k in enumerate(failures)))
        return "only with" in (text := explain_failures(made)[0]) and "could be chance" not in text

    assert sum(blames() for _ in range(100)) <= 5


def test_findings_weigh_rates_and_compare_drivers():
    rarely = pool(setup(python="3.10"), 19, 1)
    assert (
        "no difference"
        not in explain_failures(
            cells(pool(setup(), 0, 20), rarely, pool(setup(torchrl="0.5.0"), 20))
        )[0]
    )
    on_535 = pool(setup(driver="535.1", driver_version="535.1"), 0, 9)
    assert explain_failures(cells(on_535, pool(setup(), 9)))[1].startswith(
        "s fails on [535.1, A100, docker] and not on [550.90"
    )


def test_simulated_results_say_so_in_every_format():
    made = cells(pool(simulated(driver="lab", row="lab"), 2), pool(setup(), 2))
    for text in (
        terminal.render(layout.unfolded(made)),
        markdown.render(layout.drivers_side_by_side(made)),
    ):
        assert "lab (simulated)" in text and "no evidence against a segfault" in " ".join(
            text.split()
        )
    assert "lab (simulated)" in junit.render(made)
    assert [cell["simulated"] for cell in json.loads(as_json.render(made))["cells"]] == [
        False,
        True,
    ]


def test_the_command_that_repeats_a_failure_selects_just_its_cell(cli):
    cli("init")
    words = shlex.split(commands.rerun_command(simulated()))
    only = [f"--only={value}" for flag, value in itertools.pairwise(words) if flag == "--only"]
    (cell,) = json.loads(cli("plan", "--json", "--only=scenario=cpu-fanout", *only).out)["cells"]
    assert (cell["stack"], cell["driver"]) == (simulated().stack.as_json(), "simulated")


class Page(HTMLParser):
    """The elements of rendered Markdown, and its text outside code blocks."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.prose = [], ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.prose += "" if self.tags[-1:] == ["code"] else data


def comment_on(made):
    before = cells(*(pool(cell.setup, 3) for cell in made))
    return [*changes.first_screen(compare(before, made))]


@pytest.mark.parametrize("report", [layout.folded, layout.unfolded, comment_on])
def test_hostile_text_stays_text_in_markdown(report):
    page, harmless = (Page(markdown.render(report(hostile_cells(text)))) for text in (HOSTILE, "x"))
    assert page.tags == harmless.tags
    assert "<script>alert(1)</script>" in page.prose
    assert not any(linked in page.prose for linked in ("@octocat", "#12", "https://", ":tada:"))


MARKUP = [*"\\`*_~|[]()<>&#!$+-=.:; a1", "&amp;", "&#35;", "<b>", "</b>", "<!--", "a@b.c", "1. "]


@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=8).map("".join).filter(str.strip))
@settings(max_examples=500)
def test_any_text_reads_back_from_markdown_as_it_was(text):
    def blocks(text):
        return [Paragraph(text), Bullets([text]), Table([text], [[text]]), Fold(text, [])]

    page, harmless = (Page(markdown.render(blocks(each))) for each in (text, "x"))
    assert page.tags == harmless.tags
    assert "".join(page.prose.replace("\u200b", "").split()) == "".join(text.split()) * 5


def test_plain_text_has_no_entities_in_markdown():
    text = "ok 3/3 (<64%), OOM (>36%) & 'x' <- f, $5, a_b"
    assert markdown.render([Paragraph(text)]) == f"{text}\n"


def test_hostile_text_stays_text_in_the_terminal_and_in_xml():
    made = hostile_cells(HOSTILE)
    text = terminal.render([*layout.folded(made), *comment_on(made)])
    assert all(line.isprintable() for line in text.split("\n"))
    suites = ElementTree.fromstring(junit.render(made))
    assert "<script>alert(1)</script>" in suites.find(".//failure").text


def test_junit_fails_only_what_is_news():
    pools = [
        pool(setup(scenario="a"), 1),
        pool(setup(scenario="b"), 1, 1),
        skipped(setup(scenario="c")),
    ]
    suites = ElementTree.fromstring(
        junit.render(cells(*pools, pool(setup(expect="gpu-oom"), 0, 1)))
    )
    assert [suites.get(name) for name in ("tests", "failures", "skipped")] == ["4", "1", "2"]

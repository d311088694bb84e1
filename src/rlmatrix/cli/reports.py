"""`report`, `diff` and `comment`."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from rlmatrix import progress
from rlmatrix.cli import options
from rlmatrix.compare.changes import compare
from rlmatrix.errors import BadInput
from rlmatrix.github import body
from rlmatrix.github.api import PullRequest, ReadOnlyToken
from rlmatrix.matrix import values
from rlmatrix.report import as_json, changes, html, junit, layout, markdown, terminal
from rlmatrix.results import store
from rlmatrix.results.cells import Cell, cells_of

_DOCUMENTS = {"table": terminal.render, "markdown": markdown.render}
_folders = click.argument("folders", metavar="[DIR]...", nargs=-1, type=options.PATH)


def cells_in(*folders: Path) -> list[Cell]:
    for folder in folders:
        if not folder.is_dir():
            raise BadInput(f"{folder}: no such results folder. `rlmatrix run` makes one.")
    if cells := cells_of(store.load(*folders)):
        return cells
    raise BadInput(f"{', '.join(map(str, folders))}: no results there. `rlmatrix run` makes some.")


def _or_default(folders: Sequence[Path]) -> Sequence[Path]:
    only_published = options.PUBLISHED.is_dir() and not options.LOCAL_RESULTS.is_dir()
    return folders or [options.PUBLISHED if only_published else options.LOCAL_RESULTS]


@click.command()
@_folders
@click.option(
    "--format",
    "form",
    type=click.Choice([*_DOCUMENTS, "html", "junit", "json"]),
    default="table",
    help="table by default.",
)
@click.option("--by-driver", is_flag=True, help="One grid with the drivers as columns.")
def report(folders: Sequence[Path], form: str, by_driver: bool) -> None:
    """Render results: results/local if there are any, else those published in results/."""
    if by_driver and form not in _DOCUMENTS:
        raise BadInput("--by-driver is for the table and markdown formats")
    folders = _or_default(folders)
    cells = cells_in(*folders)
    if form in _DOCUMENTS:
        options.show(
            _DOCUMENTS[form](
                layout.drivers_side_by_side(cells) if by_driver else layout.full_report(cells)
            )
        )
    elif form == "html":
        options.show(html.render(cells, folders))
    else:
        options.show(junit.render(cells) if form == "junit" else as_json.render(cells))


@click.command()
@click.argument("old_dir", type=options.PATH)
@click.argument("new_dir", type=options.PATH)
@click.option(
    "--format",
    "form",
    type=click.Choice([*_DOCUMENTS, "json"]),
    default="table",
    help="table by default.",
)
def diff(old_dir: Path, new_dir: Path, form: str) -> int:
    """Compare two results. Exits 1 for a regression that the trials support."""
    found = compare(cells_in(old_dir), cells_in(new_dir))
    options.show(
        changes.to_json(found) if form == "json" else _DOCUMENTS[form](changes.blocks(found))
    )
    return int(any(change.is_regression for change in found))


@click.command()
@_folders
@click.option(
    "--baseline",
    type=options.PATH,
    metavar="DIR",
    help="Also show what changed since these results.",
)
@click.option(
    "--repo", envvar="GITHUB_REPOSITORY", metavar="OWNER/NAME", help="GITHUB_REPOSITORY by default."
)
@click.option(
    "--pr", type=click.IntRange(1), metavar="N", help="The workflow's pull request by default."
)
@click.option(
    "--key",
    type=values.name,
    default="results",
    metavar="NAME",
    help="Keeps apart the comments of several workflows.",
)
def comment(
    folders: Sequence[Path], baseline: Path | None, repo: str | None, pr: int | None, key: str
) -> None:
    """Keep one pull request comment up to date, and write the job summary."""
    cells = cells_in(*_or_default(folders))
    found = compare(cells_in(baseline), cells) if baseline else None
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(
                body.fitted(cells, found, max(body.COMMENT_LIMIT, body.SUMMARY_LIMIT - file.tell()))
            )
    pr = pr or _pull_request_of_workflow()
    if summary and not pr:
        progress.say("no pull request here; wrote the job summary")
        return
    try:
        text = body.fitted(cells, found, body.COMMENT_LIMIT)
        click.echo(_pull_request(repo, pr).keep_comment(f"<!-- rlmatrix:{key} -->", text))
    except ReadOnlyToken as error:
        if not summary:
            raise
        progress.say(f"{error}. The report is in the job summary.")


def _pull_request_of_workflow() -> int | None:
    try:
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        return int(event["pull_request"]["number"])
    except (KeyError, OSError, ValueError, TypeError):
        return None


def _pull_request(repo: str | None, number: int | None) -> PullRequest:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not number or not repo or not re.fullmatch(r"[\w-]+/[\w.-]+", repo):
        raise BadInput("outside a pull request's workflow, give --repo OWNER/NAME and --pr N")
    if not re.fullmatch(r"[!-~]+", token):  # an HTTP library would quote a bad one in its error
        raise BadInput("set GITHUB_TOKEN to a token that may comment")
    return PullRequest(
        os.environ.get("GITHUB_API_URL") or "https://api.github.com", token, repo, number
    )


COMMANDS = (report, diff, comment)

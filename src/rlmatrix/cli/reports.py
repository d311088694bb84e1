"""`report`, `diff` and `comment`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import click

from rlmatrix.cli import options
from rlmatrix.github.comment import post, text_of
from rlmatrix.matrix import values
from rlmatrix.model.errors import BadInput
from rlmatrix.report import formats
from rlmatrix.results.folders import cells_in, or_default, results_in
from rlmatrix.results.gate import judge
from rlmatrix.results.selecting import selected

_folders = click.argument("folders", metavar="[DIR]...", nargs=-1, type=options.PATH)


def _format(*more: str) -> Callable[[options.Command], options.Command]:
    choices = click.Choice([*formats.DOCUMENTS, *more])
    return click.option("--format", "form", type=choices, default="table", help="table by default.")


@click.command()
@_folders
@_format("html", "junit", "json")
@options.only("Keep the cells that match.")
@options.flag("--by-driver", help="One grid with the drivers as columns.")
@options.flag("--all", "everything", help="Every cell, with nothing merged or folded.")
@click.option(
    "--fail-on",
    type=click.Choice(["failure"]),
    help="Exit 1 on any failure that is not expected, and 3 if verdicts are missing.",
)
def report(
    folders: Sequence[Path],
    form: str,
    only: Sequence[str],
    fail_on: str | None,
    *,
    by_driver: bool,
    everything: bool,
) -> int:
    """Render results: results/local if there are any, else those published in results/."""
    if by_driver and form not in formats.DOCUMENTS:
        raise BadInput("--by-driver is for the table and markdown formats")
    folders = or_default(folders)
    unread: list[str] = []
    cells = selected(cells_in(*folders, unread=unread), only)
    if not cells:
        raise BadInput(
            "no cell matches --only. `rlmatrix report --all` shows those that there are."
        )
    text = formats.render_results(
        cells, folders, form, by_driver=by_driver, unread=unread, everything=everything
    )
    options.show(text)
    if not fail_on:
        return 0
    results = results_in(*folders)
    results = replace(results, cells=selected(results.cells, only))
    return options.exit_status_of(judge(results))


@click.command()
@click.argument("old_dir", type=options.PATH)
@click.argument("new_dir", type=options.PATH)
@_format("json")
def diff(old_dir: Path, new_dir: Path, form: str) -> int:
    """Compare two results. Exits 1 if the new ones are worse, and 3 if it cannot tell."""
    old = results_in(old_dir)
    new = results_in(new_dir)
    judgement = judge(new, old)
    options.show(formats.render_comparison(judgement, form, [*old.unread, *new.unread]))
    return options.exit_status_of(judgement)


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
@options.flag("--dry-run", help="Only print the comment. Needs no token or pull request.")
def comment(
    folders: Sequence[Path],
    baseline: Path | None,
    repo: str | None,
    pr: int | None,
    key: str,
    *,
    dry_run: bool,
) -> None:
    """Keep one pull request comment up to date, and write the job summary."""
    new = results_in(*or_default(folders))
    old = results_in(baseline) if baseline else None
    if dry_run:
        options.show(text_of(new, old))
        return
    address = post(new, old, repo, pr, key)
    if address:
        click.echo(address)


COMMANDS = (report, diff, comment)

"""`triage`, `bisect` and `repro`: from a report to its culprit."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import click

from rlmatrix.cli import options
from rlmatrix.cli.options import flag, gather
from rlmatrix.investigate.bisect import bisection
from rlmatrix.investigate.bisect.conclusion import Conclusion
from rlmatrix.investigate.repro import again, choose, export, printing
from rlmatrix.investigate.repro.restore import Recorded
from rlmatrix.investigate.triage.summary import Triage
from rlmatrix.matrix import values
from rlmatrix.matrix.load import load_if_there
from rlmatrix.model.errors import BadInput, CannotRun, nearest
from rlmatrix.plan import bugs
from rlmatrix.plan.selection import Selection
from rlmatrix.report import terminal
from rlmatrix.results.boundary import rewritten
from rlmatrix.results.cells import cells_of
from rlmatrix.results.folders import known_results
from rlmatrix.run.options import Options
from rlmatrix.system import progress
from rlmatrix.system.privacy import Mask


def _show_masked(found: Triage | Conclusion, *, as_json: bool) -> None:
    """Print an answer, which may quote a log, as it can be pasted into an issue."""
    mask = Mask()
    if as_json:
        options.show(json.dumps(rewritten(found.as_json(), mask.text)) + "\n")
    else:
        options.show(terminal.render(rewritten([*found.blocks()], mask.text)))


def _signature_of(name: str) -> str:
    if not (bug := bugs.named(name)):
        raise BadInput(f"--bug {name}: no such bug; {nearest(name, [b.id for b in bugs.known()])}")
    return bug.cases[0].signature


@click.command()
@click.argument("file", type=click.File("rb"))
@options.results
@options.as_json
def triage(file: IO[bytes], folders: Sequence[Path], as_json: bool) -> None:
    """Read a log or an issue's text from FILE, or from - for standard input."""
    found = Triage.of(file, cells_of(known_results(folders)), folders)
    _show_masked(found, as_json=as_json)


@click.command()
@options.script
@click.option(
    "--axis",
    type=values.any_package,
    default="torchrl",
    metavar="NAME",
    help="torchrl (the default), tensordict, torch or any other package.",
)
@click.option("--good", required=True, metavar="V", help="A release, or a ref, that passes.")
@click.option("--bad", required=True, metavar="V", help="A release, or a ref, that fails.")
@click.option(
    "--repo",
    type=values.repository,
    metavar="PATH_OR_URL",
    help="Search this repository's commits.",
)
@click.option("--scenario", metavar="NAME", help="The workload, if it is no SCRIPT.")
@click.option("--bug", metavar="ID", help="Follow this known bug, by its smallest case.")
@options.test
@options.file
@options.only("Hold this still.")
@click.option(
    "--signature", metavar="TEXT", help="Follow the failure whose signature has this text."
)
@click.option(
    "--confidence", type=options.rate, default="99%", metavar="RATE", help="When to stop (99%)."
)
@click.option(
    "--max-trials",
    type=click.IntRange(0),
    default=500,
    metavar="N",
    help="New trials at most (500).",
)
@options.engine()
@options.gpu
@options.devices
@options.out
@options.disk
@options.as_json
def bisect(file: Path, scenario: str | None, bug: str | None, as_json: bool, **given: Any) -> None:
    """Find the release or commit that introduced a failure, or fixed it if --good is newer."""
    if bug:
        if given["script"] or given["signature"] or given["test"]:
            raise BadInput("--bug has a case and a signature, so give no other workload or failure")
        scenario, given["signature"] = scenario or "stress", _signature_of(bug)
    selection = gather(Selection, {**given, "scenarios": [scenario] if scenario else []})
    question, chosen = gather(bisection.Question, given), gather(Options, given)
    found = bisection.bisect(load_if_there(file), selection, question, chosen)
    _show_masked(found, as_json=as_json)
    if found.answer.kind != "found":
        raise CannotRun(found.headline())


@click.command()
@click.argument("trial", required=False)
@options.only("Choose a cell, in place of a TRIAL or for a bug.")
@click.option("--scenario", metavar="NAME", help="The cell's scenario.")
@click.option(
    "--signature", metavar="TEXT", help="Choose the failure whose signature has this text."
)
@options.results
@options.file
@flag("--script", help="Print the standalone script of a finding of stress.")
@flag("--issue", help="Print a report of that finding for TorchRL's tracker.")
@flag("--pytest", help="Print a regression test for that finding.")
@flag("--shell", help="Open a shell where the trial would run.")
@click.option(
    "--export", "to", type=options.PATH, metavar="DIR", help="Write it out for an upstream issue."
)
@click.option(
    "--trials", type=click.IntRange(1, 100_000), default=1, metavar="N", help="How often (1)."
)
@options.engine("current")
@options.python
@options.devices
@options.out
@options.keep_failed
@options.stream
@options.test
def repro(trial: str | None, shell: bool, to: Path | None, **given: Any) -> None:
    """Run a trial again with its seed. TRIAL is a bug's id, or any part of a trial's."""
    only = [*given["only"], *([f"scenario={given['scenario']}"] if given["scenario"] else [])]
    bug = bugs.named(trial or "")
    if trial and only and not bug:
        raise BadInput("name a TRIAL, or a cell with --only and --scenario, but not both")
    printed = [form for form in printing.FORMS if given[form]]
    if sum(map(bool, [shell, to, *printed])) > 1:
        raise BadInput("give only one of --shell, --export, --script, --issue and --pytest")
    if given["stream"] and given["trials"] > 1:
        raise BadInput("--stream shows one trial, and --trials asks for more")
    folders, chosen = given["folders"], gather(Options, given)
    text = given["signature"] or given["test"]
    if bug:
        found = choose.by_bug(folders, bug, only)
    else:
        found = choose.by_id(folders, trial, text) if trial else choose.by_cell(folders, only, text)
    if printed:
        options.show(printing.text_of(found, printed[0], folders))
        return
    recorded = Recorded.of(found, given["file"])
    if to:
        export.export(to, recorded)
        click.echo(f"Wrote {to}. {to / 'run.sh'} builds and runs it.")
    elif shell:
        again.open_shell(recorded, chosen)
    else:
        options.show(terminal.render(again.run_again(recorded, chosen, given["trials"])))
        progress.say(f"trials and their evidence are in {chosen.out}")


COMMANDS = (triage, bisect, repro)

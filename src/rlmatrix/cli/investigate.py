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
from rlmatrix.investigate.repro.restore import RecordedTrial
from rlmatrix.investigate.triage.summary import Triage
from rlmatrix.matrix import values
from rlmatrix.matrix.load import load_if_there
from rlmatrix.model.bug import Bug
from rlmatrix.model.errors import BadInput, CannotRun, nearest
from rlmatrix.plan import bugs
from rlmatrix.plan.selection import Selection
from rlmatrix.report import terminal
from rlmatrix.results.boundary import with_text_replaced
from rlmatrix.results.cells import cells_of
from rlmatrix.results.folders import known_results
from rlmatrix.run.options import Options
from rlmatrix.system import progress
from rlmatrix.system.privacy import Mask


def _show_masked(answer: Triage | Conclusion, *, as_json: bool) -> None:
    """Print an answer, which may quote a log, as it can be pasted into an issue."""
    mask = Mask()
    if as_json:
        options.show(json.dumps(with_text_replaced(answer.as_json(), mask.text)) + "\n")
    else:
        options.show(terminal.render(with_text_replaced(list(answer.blocks()), mask.text)))


def _signature_of_bug(name: str) -> str:
    bug = bugs.named(name)
    if not bug:
        ids = [known.id for known in bugs.known()]
        raise BadInput(f"--bug {name}: no such bug; {nearest(name, ids)}")
    return bug.cases[0].signature


@click.command()
@click.argument("file", type=click.File("rb"))
@options.results
@options.as_json
def triage(file: IO[bytes], folders: Sequence[Path], *, as_json: bool) -> None:
    """Read a log or an issue's text from FILE, or from - for standard input."""
    summary = Triage.of(file, cells_of(known_results(folders)), folders)
    _show_masked(summary, as_json=as_json)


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
def bisect(
    file: Path, scenario: str | None, bug: str | None, *, as_json: bool, **given: Any
) -> None:
    """Find the release or commit that introduced a failure, or fixed it if --good is newer."""
    if bug:
        if given["script"] or given["signature"] or given["test"]:
            raise BadInput("--bug has a case and a signature, so give no other workload or failure")
        scenario = scenario or "stress"
        given["signature"] = _signature_of_bug(bug)
    scenarios = [scenario] if scenario else []
    selection = gather(Selection, {**given, "scenarios": scenarios})
    search = gather(bisection.Query, given)
    run_options = gather(Options, given)
    conclusion = bisection.bisect(load_if_there(file), selection, search, run_options)
    _show_masked(conclusion, as_json=as_json)
    if conclusion.answer.kind != "found":
        raise CannotRun(conclusion.headline())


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
def repro(trial: str | None, to: Path | None, *, shell: bool, **given: Any) -> None:
    """Run a trial again with its seed. TRIAL is a bug's id, or any part of a trial's."""
    only = list(given["only"])
    if given["scenario"]:
        only.append(f"scenario={given['scenario']}")
    bug = bugs.named(trial or "")
    if trial and only and not bug:
        raise BadInput("name a TRIAL, or a cell with --only and --scenario, but not both")
    forms = [form for form in printing.FORMS if given[form]]
    actions = [action for action in (shell, to, *forms) if action]
    if len(actions) > 1:
        raise BadInput("give only one of --shell, --export, --script, --issue and --pytest")
    if given["stream"] and given["trials"] > 1:
        raise BadInput("--stream shows one trial, and --trials asks for more")

    folders = given["folders"]
    run_options = gather(Options, given)
    chosen = _choose_trial(folders, bug, trial, only, given["signature"] or given["test"])
    if forms:
        options.show(printing.render_finding(chosen, forms[0], folders))
        return
    recorded = RecordedTrial.of(chosen, given["file"])
    if to:
        export.export(to, recorded)
        click.echo(f"Wrote {to}. {to / 'run.sh'} builds and runs it.")
    elif shell:
        again.open_shell(recorded, run_options)
    else:
        report = again.run_again(recorded, run_options, given["trials"])
        options.show(terminal.render(report))
        progress.say(f"trials and their evidence are in {run_options.out}")


def _choose_trial(
    folders: Sequence[Path],
    bug: Bug | None,
    trial_id: str | None,
    only: Sequence[str],
    signature: str | None,
) -> choose.ChosenTrial:
    """Return the trial to reproduce: one of the bug, the one with that id, or else a cell's."""
    if bug:
        return choose.by_bug(folders, bug, only)
    if trial_id:
        return choose.by_id(folders, trial_id, signature)
    return choose.by_cell(folders, only, signature)


COMMANDS = (triage, bisect, repro)

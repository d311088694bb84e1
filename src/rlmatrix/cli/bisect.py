"""`bisect`: which release introduced a failure, or fixed it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rlmatrix import progress
from rlmatrix.bisect import releases
from rlmatrix.bisect.conclusion import Conclusion, Tried
from rlmatrix.bisect.search import search
from rlmatrix.bisect.trials import Prober, Release
from rlmatrix.cli import options
from rlmatrix.errors import BadInput, CannotRun
from rlmatrix.matrix import values
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.selection import Selection, parse_only
from rlmatrix.report import terminal
from rlmatrix.run.lab import open_lab
from rlmatrix.run.runner import Pace
from rlmatrix.run.station import Choices
from rlmatrix.stack import PACKAGES, Stack
from rlmatrix.text import plural


@dataclass(frozen=True)
class BisectOptions:
    script: Path | None
    axis: str
    good: str
    bad: str
    scenario: str | None
    file: Path
    only: Sequence[str]
    signature: str | None
    confidence: float
    max_trials: int
    engine: str
    gpu: str
    devices: list[str] | None
    out: Path
    disk: int | None
    as_json: bool

    def plan(self) -> tuple[Plan, Stack]:
        """With the stack to hold still."""
        source, only = options.load_if_there(self.file), parse_only(self.only)
        scenarios = [self.scenario] if self.scenario else only.scenario if only else []
        if len(scenarios) + bool(self.script) != 1:
            raise BadInput("give one workload: a SCRIPT, or --scenario NAME")
        matrix = None if source is options.NO_MATRIX else source.matrix
        held = releases.held_stack(self.axis, (self.good, self.bad), only, matrix)
        row = parse_only([f"driver={each}" for each in (only.driver if only else [])])
        return make_plan(source, Selection(None, row, scenarios, self.script), held), held


@click.command()
@click.argument("script", type=options.PATH, required=False)
@click.option("--axis", type=click.Choice(PACKAGES), default="torchrl", help="torchrl by default.")
@click.option(
    "--good", type=values.version, required=True, metavar="V", help="A release that passes."
)
@click.option(
    "--bad", type=values.version, required=True, metavar="V", help="A release that fails."
)
@click.option("--scenario", metavar="NAME", help="The workload, if it is no SCRIPT.")
@options.file_option
@options.only_option("Hold this still.")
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
@options.engine_option()
@options.gpu_option
@options.devices_option
@options.out_option
@options.disk_option
@options.json_option
def bisect(**given: Any) -> None:
    """Find the release that introduced a failure, or fixed it if --good is the newer."""
    asked = BisectOptions(**given)
    plan, held = asked.plan()
    versions = releases.between(asked.axis, asked.good, asked.bad, held.python)
    progress.say(f"{plural(len(versions), 'release')} of {asked.axis}: {', '.join(versions)}")
    candidates = [Release(each, releases.stacks_for(asked.axis, each, held)) for each in versions]
    for each in candidates:
        if asked.axis != "torch" and each.untried and each.untried[0].torch != held.torch:
            progress.say(f"{each.version} cannot have torch {held.torch}: {each.untried[0]}")
    choices = Choices(asked.engine, None, asked.gpu, asked.devices or (), asked.disk)
    with open_lab(plan, choices, options.recorder_for(asked.out), Pace(counted=False)) as lab:
        prober = Prober(lab, candidates, asked.signature)
        answer = search(prober.tallies, prober.run_trial, asked.confidence, asked.max_trials)
        tried = [
            Tried(each.version, tally, prober.cell(each), each.obstacle)
            for each, tally in zip(candidates, prober.tallies(), strict=True)
        ]
    conclusion = Conclusion(asked.axis, prober.signature, tried, answer)
    text = json.dumps(conclusion.as_json()) + "\n"
    options.show(text if asked.as_json else terminal.render(conclusion.blocks()))
    if answer.kind != "found":
        raise CannotRun(conclusion.headline())


COMMANDS = (bisect,)

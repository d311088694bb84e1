import tempfile
from pathlib import Path

import click
from tabulate import tabulate

from bench import (
    builds,
    examples,
    first_run,
    reach,
    recall,
    scale,
    simulator,
    sources,
    stress,
    ways_round,
)
from bench.measure import Workspace

_PARTS = {
    "scale": scale.measure,
    "builds": builds.measure,
    "first-run": first_run.measure,
    "stress": stress.measure_cost,
    "plants": stress.measure_plants,
    "recall": recall.measure,
    "reach": reach.measure,
    "ways-round": ways_round.measure,
    "forks": stress.measure_forks,
    "examples": examples.measure,
    "simulator": simulator.measure,
    "sources": sources.measure,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Measure these parts, or all. `builds` and `first-run` need Docker and up to 45 GB."""
    rows = []
    for name in parts or _PARTS:
        with tempfile.TemporaryDirectory(prefix="rlmatrix-bench-") as folder:
            for row in _PARTS[name](Workspace(Path(folder))):
                click.echo(f"{row.work}: {row.measured}", err=True)
                rows.append([row.work, row.measured, row.target, "yes" if row.met else "NO"])
    click.echo(tabulate(rows, ["work", "measured", "target", "met"], "github"))


main()

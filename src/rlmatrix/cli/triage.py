"""`triage`: what a pasted report shows."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import click

from rlmatrix.cli import options
from rlmatrix.report import terminal
from rlmatrix.results.cells import cells_of
from rlmatrix.triage.summary import Triage


@click.command()
@click.argument("file", type=click.File("rb"))
@options.results_option
@options.json_option
def triage(file: IO[bytes], folders: Sequence[Path], as_json: bool) -> None:
    """Read a log or an issue's text from FILE, or from - for standard input."""
    found = Triage.of(file, cells_of(options.known_results(folders)))
    options.show(json.dumps(found.as_json()) + "\n" if as_json else terminal.render(found.blocks()))


COMMANDS = (triage,)

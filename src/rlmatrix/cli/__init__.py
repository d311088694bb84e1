"""The command line. Every error ends here, as a message and an exit status."""

import errno
import os
import signal
import sys

import click

from rlmatrix import tools
from rlmatrix.cli import bisect, host, reports, repro, run, stages, triage
from rlmatrix.errors import GO_ON, RlmatrixError
from rlmatrix.text import printable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rlmatrix")
def commands() -> None:
    """Finds which torch, CUDA, torchrl, Python and driver a TorchRL failure happens on."""


for _module in (stages, run, reports, triage, bisect, repro, host):
    for _command in _module.COMMANDS:
        commands.add_command(_command)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.exit(invoke(sys.argv[1:]))


def invoke(arguments: list[str]) -> int:
    tools.stopping.clear()
    try:
        return commands.main(arguments, "rlmatrix", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        return _fail(f"interrupted. Finished trials are kept; to go on, {GO_ON}.", 130)
    except RlmatrixError as error:
        return _fail(str(error), error.exit_status)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = f". Free some space (`rlmatrix clean`), then {GO_ON}." if is_full else ""
        return _fail(f"{where}{error.strerror or error}{advice}", 3)


def _fail(message: str, status: int) -> int:
    click.echo(f"rlmatrix: {printable(message)}", err=True)
    return status

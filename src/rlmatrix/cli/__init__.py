"""The command line: arguments in, text out. Every error ends here, as a message and a status."""

import errno
import os
import signal
import sys
import traceback

import click

from rlmatrix.cli import host, investigate, options, reports, run
from rlmatrix.model.errors import HOW_TO_RESUME, RlmatrixError
from rlmatrix.model.text import one_line, printable
from rlmatrix.system import logs, tools
from rlmatrix.system.privacy import Mask


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rlmatrix")
@options.verbose
def commands() -> None:
    """Find which torch, CUDA, torchrl, Python and driver a TorchRL failure happens on."""


for _command in (*run.COMMANDS, *reports.COMMANDS, *investigate.COMMANDS, *host.COMMANDS):
    commands.add_command(options.verbose(_command))


def main() -> None:
    """Run the command line and exit with its status. SIGTERM interrupts it as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.exit(invoke(sys.argv[1:]))


def invoke(arguments: list[str]) -> int:
    """Run a command and return its exit status.

    That is 1 only for a regression, or for what `--fail-on` names.
    """
    tools.stopping.clear()
    logs.verbose.clear()
    try:
        return commands.main(arguments, "rlmatrix", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        return _fail(f"interrupted. Finished trials are kept; to go on, {HOW_TO_RESUME}.", 130)
    except SystemExit as error:  # click's answer to a reader that has gone, as `head` does
        return 3 if error.code else 0
    except RlmatrixError as error:
        return _fail(error.with_log, error.exit_status)
    except OSError as error:
        return _fail(_describe(error), 3)
    except Exception as error:
        log = logs.keep("internal error", traceback.format_exc())
        return _fail(f"internal error: {one_line(repr(error))}. Please report it, with {log}", 3)


def _describe(error: OSError) -> str:
    message = str(error.strerror or error)
    if error.filename:
        message = f"{os.fsdecode(error.filename)}: {message}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += f". Free some space (`rlmatrix clean`), then {HOW_TO_RESUME}."
    return message


def _fail(message: str, status: int) -> int:
    click.echo(f"rlmatrix: {Mask().credentials_in(printable(message))}", err=True)
    return status

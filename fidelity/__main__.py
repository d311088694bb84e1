"""The command line. It needs only the standard library until the fetched wheels are installed."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from fidelity import state, wheels

_PURPOSE = "Runs the same work on this host's GPU and on the simulated one, and compares them."
_RESTARTED_WITH = "RLMATRIX_FIDELITY"  # a variable that names the folder whose wheels are in use


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./nox -s fidelity --", description=_PURPOSE)
    add = parser.add_argument
    add("--fetch", action="store_true", help="download the wheels; needs a network and no GPU")
    add("--python", action="append", metavar="3.N", help="fetch only for this Python")
    add("--folder", type=Path, default=wheels.ROOT / ".fidelity", help="for the wheels")
    add("--state", type=Path, help="the one file that has the trials so far (FOLDER/trials.zip)")
    add("--reports", type=Path, default=wheels.ROOT / "fidelity/reports", help="for the report")
    add("--minutes", type=float, default=8, help="how long one part runs trials (8)")
    add("--scenario", action="append", default=[], help="only this one of fidelity/matrix.yaml")
    return parser.parse_args()


def _why_no_card() -> str | None:
    """Return why CUDA finds no GPU, or None if it finds one."""
    # Asked in a child, so that this process never initialises CUDA.
    program = "from rlmatrix_harness.libcuda import Driver; Driver().devices()[0]"
    child = subprocess.run(
        [sys.executable, "-c", program], cwd=wheels.ROOT / "harness", capture_output=True, text=True
    )
    if not child.returncode:
        return None
    lines = child.stderr.splitlines()
    return lines[-1] if lines else "the driver crashed"


def _restart_with_the_wheels(folder: Path) -> NoReturn:
    """Install the fetched wheels, and replace this process with one that can import them."""
    packages = folder / f"python{wheels.THIS_PYTHON}/site-packages"
    wheels.install(folder, packages)
    variables = {**wheels.environment(folder, packages), _RESTARTED_WITH: str(folder)}
    os.execve(sys.executable, [sys.executable, "-m", "fidelity", *sys.argv[1:]], variables)


def main() -> int:
    """Fetch the wheels or run one part, and return the exit status."""
    arguments = _parse_arguments()
    folder = arguments.folder.absolute()
    if arguments.fetch:
        size = wheels.fetch(folder, arguments.python or wheels.PYTHONS)
        print(f"{folder} has {size / 1e6:.0f} MB. Take it to the GPU host with the checkout.")
        return 0
    if os.environ.get(_RESTARTED_WITH) != str(folder):
        if reason := _why_no_card():
            raise wheels.CannotStart(f"this needs an NVIDIA GPU, and CUDA finds none: {reason}")
        _restart_with_the_wheels(folder)
    from fidelity.session import run_part  # which needs the wheels

    # So that a time limit ends the call as Ctrl-C does, and its trials are kept.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    state_file = (arguments.state or folder / "trials.zip").absolute()
    with state.unpacked(state_file) as trials:
        status = run_part(trials, arguments.reports, arguments.scenario, arguments.minutes * 60)
    print(f"fidelity: the trials so far are in {state_file}", file=sys.stderr)
    return status


try:
    sys.exit(main())
except wheels.CannotStart as error:
    print(f"fidelity: {error}", file=sys.stderr)
    sys.exit(3)

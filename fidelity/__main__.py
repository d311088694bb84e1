"""Needs only the standard library until the fetched wheels are installed."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from fidelity import state, wheels

_PURPOSE = "Runs the same work on this host's GPU and on the simulated one, and compares them."


def _arguments() -> argparse.Namespace:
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
    """Asked in a child, so that this process never initialises CUDA."""
    ask = "from rlmatrix_harness.libcuda import Driver; Driver().devices()[0]"
    done = subprocess.run(
        [sys.executable, "-c", ask], cwd=wheels.ROOT / "harness", capture_output=True, text=True
    )
    last_line = ["the driver crashed", *done.stderr.splitlines()][-1]
    return last_line if done.returncode else None


def main() -> int:
    given = _arguments()
    folder = given.folder.absolute()
    if given.fetch:
        size = wheels.fetch(folder, given.python or wheels.PYTHONS)
        print(f"{folder} has {size / 1e6:.0f} MB. Take it to the GPU host with the checkout.")
        return 0
    if os.environ.get("RLMATRIX_FIDELITY") != str(folder):
        if reason := _why_no_card():
            raise wheels.CannotStart(f"this needs an NVIDIA GPU, and CUDA finds none: {reason}")
        site = wheels.install(
            folder, folder / "python{}.{}/site-packages".format(*sys.version_info)
        )
        variables = {**wheels.environment(folder, site), "RLMATRIX_FIDELITY": str(folder)}
        os.execve(sys.executable, [sys.executable, "-m", "fidelity", *sys.argv[1:]], variables)
    from fidelity.session import settle

    state_file = (given.state or folder / "trials.zip").absolute()
    with state.unpacked(state_file) as trials:
        status = settle(trials, given.reports, given.scenario, given.minutes * 60)
    print(f"fidelity: the trials so far are in {state_file}", file=sys.stderr)
    return status


try:
    sys.exit(main())
except wheels.CannotStart as error:
    print(f"fidelity: {error}", file=sys.stderr)
    sys.exit(3)

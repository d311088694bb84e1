"""Starts the simulated GPU's helper for dry runs, without importing torch."""

import os
import subprocess
import sys
from collections.abc import Mapping

from rlmatrix_harness import events

SHARED = "RLMATRIX_SIM_HELPER"  # has the address of one that several processes ask


def start(variables: Mapping[str, str], *address: str) -> subprocess.Popen[bytes]:
    """Return a helper that answers on its pipes, or else at the address."""
    overrides = {
        "RLMATRIX_EVENTS": "",  # so that it has no hooks
        "RLMATRIX_SIM_DRY_RUN": "1",
        # A card of its own.
        "RLMATRIX_SIM_LEDGER": f"{os.environ['RLMATRIX_SIM_LEDGER']}-{os.getpid()}",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    helper = subprocess.Popen(
        [sys.executable, "-m", "rlmatrix_harness.simgpu.dry_run", *address],
        env={**variables, **overrides},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    events.emit("worker", child=helper.pid, role="helper")
    return helper

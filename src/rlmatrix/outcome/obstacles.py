"""Says what kind of obstacle kept a trial from a verdict, for the gate."""

from rlmatrix.model.verdict import Obstacle, Verdict
from rlmatrix.outcome.processes import SIMULATOR_CRASHED
from rlmatrix.outcome.rules import BINARY_MISMATCH, STACK_MISMATCH

# How the signature of an `environment` verdict begins, or the reason that the harness gave up.
_BEGINNINGS: dict[str, Obstacle] = {
    SIMULATOR_CRASHED: "trouble",
    "needs a GPU: the simulated one does not support": "unsupported",
    "this GPU is too small": "unsupported",
    "driver too old": "unsupported",
    "GPU not supported": "unsupported",
    "pidfd refused": "unsupported",
    "the stack has no program": "broken",
    STACK_MISMATCH: "broken",
    BINARY_MISMATCH: "broken",
}


def obstacle_of(verdict: Verdict) -> Obstacle:
    """Return the obstacle that a verdict's signature or reason names, or else its own."""
    cause = verdict.signature or verdict.reason or ""
    for beginning, obstacle in _BEGINNINGS.items():
        if cause.startswith(beginning):
            return obstacle
    return verdict.obstacle

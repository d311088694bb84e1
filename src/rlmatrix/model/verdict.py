"""The outcomes. docs/outcomes.md says what each means."""

from dataclasses import dataclass, field
from typing import Literal

FAILURES = (
    "segfault",
    "gpu-oom",
    "child-cuda",
    "host-oom",
    "shm",
    "hang",
    "cuda-error",
    "fd-limit",
    "error",
    "wrong-data",
    "leak",
)
CONCLUSIVE_OUTCOMES = ("pass", *FAILURES)
OUTCOMES = (*CONCLUSIVE_OUTCOMES, "environment", "not-run")

COLUMNS = ("segfault", "OOM", "child CUDA", "other")
_COLUMN_BY_OUTCOME = {
    "segfault": "segfault",
    "gpu-oom": "OOM",
    "host-oom": "OOM",
    "child-cuda": "child CUDA",
}


def column_of(outcome: str, signature: str) -> str:
    """Return the table's column for a failure. What wastes the GPU is the cause of an OOM."""
    what = signature.partition(" <- ")[0]
    if outcome == "leak" and ("context" in what or "GPU memory" in what):
        return "OOM"
    return _COLUMN_BY_OUTCOME.get(outcome, "other")


def severity_of(outcome: str, signature: str) -> tuple[int, int]:
    """Return a key that sorts failures by column, and then what nobody notices first."""
    # A GPU that is full comes before the leaks that could fill it.
    order = ("gpu-oom", "wrong-data", "leak", *FAILURES)
    return COLUMNS.index(column_of(outcome, signature)), order.index(outcome)


# What kept a trial from a verdict, which is what the gate needs to know of it.
Obstacle = Literal[
    "elsewhere",  # the cell is another host's to run
    "unsupported",  # this GPU, driver or release lacks what the workload needs
    "broken",  # the stack or the project cannot be locked, built, imported or collected
    "trouble",  # the network, the disk, the engine or the clock: another try may succeed
]


@dataclass(frozen=True)
class Verdict:
    """What some evidence shows: the outcome, a failure's signature and the deciding lines."""

    outcome: str
    signature: str | None = None
    lines: tuple[str, ...] = ()
    step: int | None = None
    # A failure that another one usually causes, such as the parent's EOFError.
    is_symptom: bool = False
    notes: tuple[str, ...] = ()  # what is worth knowing and decided nothing
    later: tuple["Verdict", ...] = ()  # failures of other kinds, which this one must not hide
    tests: dict[str, str] = field(default_factory=dict)  # each one's outcome, or `skipped`
    obstacle: Obstacle = "trouble"  # only where the outcome is no finding
    test_obstacles: dict[str, Obstacle] = field(default_factory=dict)  # of tests without a verdict

    @property
    def reason(self) -> str | None:
        """Why there is no finding."""
        return None if self.outcome in CONCLUSIVE_OUTCOMES else self.lines[-1]

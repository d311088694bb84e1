"""What a user can choose about a run, beyond which cells it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlmatrix.results import folders


@dataclass(frozen=True)
class Options:
    """A run's flags, by their names. `engine`, `python` and `devices` are about this machine."""

    engine: str = "auto"
    python: str | None = None
    gpu: str = "auto"
    devices: Sequence[str] | None = None
    gpu_wait: float = 1800  # seconds
    share_gpu: bool = False
    disk: int | None = None
    out: Path = folders.LOCAL
    publish: bool = False
    resume: bool = False
    budget: float | None = None
    keep_failed: bool = False
    stream: bool = False

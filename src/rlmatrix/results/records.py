"""What is stored of a trial, format 1. docs/results.md describes it."""

import functools
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from pydantic import Field

from rlmatrix import files
from rlmatrix.matrix.values import one_of
from rlmatrix.stack import Stack
from rlmatrix.verdict import FAILURES, FINDINGS, OUTCOMES

FORMAT = 1


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Setup:
    """Everything that must be equal for trials to be counted together."""

    stack: Stack
    scenario: str
    row: str  # in matrix.yaml
    driver: str  # the row's name, or else the version
    simulated: bool
    driver_version: str | None = None
    gpu: str | None = None
    platform: str | None = None
    engine: str | None = None
    mode: str = ""  # any of `debug`, `untraced`, `seed N` and `vary NAME`
    lock: str | None = None
    code: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    expect: str | None = None
    asked_by: tuple[str, ...] = ()  # the arguments of `run` that name the matrix and the scenario
    remote: bool = False  # whether the row names a host

    @functools.cached_property
    def cell(self) -> tuple[object, ...]:
        place = (self.driver, self.driver_version, self.simulated, self.gpu, self.platform)
        return (*self.stack.as_json().values(), self.scenario, *place, self.engine, self.mode)

    @functools.cached_property
    def pool(self) -> tuple[object, ...]:
        return (*self.cell, self.lock, self.code, files.digest(self.settings))


@dataclass(frozen=True, slots=True)
class Trial:
    id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    finished: str
    outcome: Annotated[str, one_of(*OUTCOMES)]
    # None where nothing was started: the record then only says why.
    seed: int | None = None
    signature: str | None = None
    lines: tuple[str, ...] = ()
    reason: str | None = None
    step: int | None = None
    seconds: float | None = None
    traced: bool | None = None
    gpu_uuids: tuple[str, ...] = ()
    cuda_contexts: int | None = None
    context_calls: tuple[str, ...] = ()

    @property
    def has_verdict(self) -> bool:
        return self.outcome in FINDINGS

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES


@dataclass(slots=True)
class Pool:
    setup: Setup
    trials: list[Trial]
    # When a run last asked for this setup. Of a cell's pools, the latest is the current one.
    selected: str = ""

    @property
    def was_started(self) -> bool:
        return any(trial.seed is not None for trial in self.trials)

    @property
    def verdicts(self) -> int:
        return sum(trial.has_verdict for trial in self.trials)


@dataclass(slots=True)
class ResultsFile:
    format: Literal[1]
    pools: list[Pool]

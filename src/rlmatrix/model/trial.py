"""What is stored of a trial. docs/results.md describes it."""

import functools
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import ConfigDict, Field, TypeAdapter, with_config

from rlmatrix.model.evidence import CollectorUse, Evidence
from rlmatrix.model.setup import Setup
from rlmatrix.model.verdict import FAILURES, FINDINGS, OUTCOMES, Obstacle


@functools.cache
def evidence_adapter() -> TypeAdapter[Evidence]:
    """Reads and writes a trial's evidence. Slow to make, and most commands need none."""
    return TypeAdapter(Evidence)


_ID = r"^[\w-]{1,64}$"


class CaseKey(NamedTuple):
    """What two trials of `stress` share if they ran the same case."""

    name: str | int  # a known bug's signature, or the number of a drawn case
    program: str | None


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def new_trial_id() -> str:
    return f"{now()[:19].replace('-', '').replace(':', '')}-{uuid.uuid4().hex[:10]}"


@dataclass(frozen=True, slots=True)
class Finding:
    """What `stress` made of a failure. Only the trial that first met it has the last two."""

    outcome: str
    signature: str
    symptom: str  # as the harness knows it
    case: dict[str, Any]  # the smallest that has it
    is_confirmed: bool = True  # by its script, in fresh processes
    hides_others: bool = False  # its case did not get to the other checks
    lines: tuple[str, ...] = ()
    script: str | None = None
    evidence: Annotated[str, Field(pattern=_ID)] | None = (
        None  # of its script, filed as a trial's is
    )
    rounds: int | None = None  # that overflowed the usual stack, where its case lowers that
    # Of a patch's finding that its baseline lacks: by the baseline's stack, whether it fails there.
    on_baseline: dict[str, bool] | None = None


@dataclass(frozen=True, slots=True)
class LaterFailure:
    """One that followed the failure which gave a trial its outcome, or another test's."""

    outcome: str
    signature: str
    lines: tuple[str, ...] = ()


def _told(failure: LaterFailure | None) -> tuple[str | None, tuple[str, ...]]:
    return (failure.signature, failure.lines) if failure else (None, ())


@dataclass(frozen=True, slots=True)
class Trial:
    id: Annotated[str, Field(pattern=_ID)]
    finished: str
    outcome: Annotated[str, Field(pattern=f"^({'|'.join(OUTCOMES)})$")]
    seed: int
    signature: str | None = None
    lines: tuple[str, ...] = ()
    reason: str | None = None
    step: int | None = None
    seconds: float | None = None
    traced: bool | None = None
    gpu_uuids: tuple[str, ...] = ()
    cuda_contexts: int | None = None
    context_calls: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # such as a crash that the program handled
    extension_error: str | None = None  # why TorchRL's compiled extension does not load
    case: dict[str, Any] | None = None  # of `stress`, whose seed is the case's number
    program: str | None = None  # a digest of that case's program; the first release stored none
    probe: str | None = None  # the signature of the known bug that this case looks for
    findings: tuple[Finding, ...] = ()
    later: tuple[LaterFailure, ...] = ()
    tests: dict[str, str] | None = None  # of a suite: each test's outcome, or `skipped`
    obstacle: Obstacle | None = None  # why there is no verdict; the first release stored none
    test_obstacles: dict[str, Obstacle] | None = None  # the same, for the tests of a suite
    collectors: tuple[CollectorUse, ...] = ()  # of the user's program
    warnings: tuple[str, ...] = ()  # of the future, where it had any collector
    peak_memory: dict[str, int] | None = None  # the same, in bytes of the `host` and the `gpu`

    @property
    def case_key(self) -> CaseKey:
        return CaseKey(self.probe or self.seed, self.program)

    def test_in(self, signature: str) -> str | None:
        """A test's failure has its id where another has a function."""
        where = signature.partition(" <- ")[2]
        return where if self.tests and where in self.tests else None

    def by_test(self) -> dict[str | None, "Trial"]:
        """As if each test had been a trial. Under None is what the suite did outside them."""
        first = LaterFailure(self.outcome, self.signature or "", self.lines)
        failures = {self.test_in(e.signature): e for e in (*self.later, first) if self.failed}
        rest = {None: failures[None].outcome if None in failures else "pass"}
        obstacles, parts = self.test_obstacles or {}, {}
        for test, outcome in [*(self.tests or {}).items(), *rest.items()]:
            signature, lines = _told(failures.get(test))
            obstacle = obstacles.get(test or "")
            parts[test] = Trial(
                self.id, self.finished, outcome, self.seed, signature, lines, obstacle=obstacle
            )
        return parts if self.has_verdict else {**parts, None: replace(self, tests=None)}

    @property
    def failures(self) -> list[tuple[str, str]]:
        """The outcome and the signature of each."""
        if not self.failed:
            return []
        confirmed = [(each.outcome, each.signature) for each in self.findings if each.is_confirmed]
        later = ((each.outcome, each.signature) for each in self.later)
        return confirmed or [(self.outcome, self.signature or self.outcome), *later]

    @property
    def met_every_check(self) -> bool:
        """So that it speaks against any failure that it does not have."""
        if self.tests:  # one's failure keeps no other from running
            return "pass" in self.tests.values()
        is_whole = all(each.is_confirmed and not each.hides_others for each in self.findings)
        # Wrong data is the outcome of a user's program only if that ended well.
        ended_well = self.outcome == "pass" or (self.outcome == "wrong-data" and self.collectors)
        return bool(ended_well or (self.findings and is_whole))

    @property
    def has_verdict(self) -> bool:
        return self.outcome in FINDINGS

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES


@with_config(ConfigDict(extra="forbid"))  # so that no damaged trial passes for one
@dataclass(frozen=True, slots=True)
class SkipRecord:
    """Says why a cell was not run. It is stored among the trials, and a later one replaces it."""

    id: Annotated[str, Field(pattern=_ID)]
    finished: str
    outcome: Literal["not-run", "environment"]
    reason: str | None = None
    obstacle: Obstacle | None = None  # the first release stored none
    has_verdict: ClassVar[bool] = False


Record = Trial | SkipRecord
_StoredRecord = Annotated[Record, Field(union_mode="left_to_right")]


def trials_among(records: Iterable[Record]) -> list[Trial]:
    return [record for record in records if isinstance(record, Trial)]


@dataclass(slots=True)
class Pool:
    """The records of one setup, oldest first."""

    setup: Setup
    records: Annotated[list[_StoredRecord], Field(alias="trials")]
    # When a run last asked for this setup. Of a cell's pools, the latest is the current one.
    selected: str = ""

    @property
    def trials(self) -> list[Trial]:
        return trials_among(self.records)

    @property
    def was_started(self) -> bool:
        return any(isinstance(record, Trial) for record in self.records)

    @property
    def verdicts(self) -> int:
        return sum(trial.has_verdict for trial in self.trials)

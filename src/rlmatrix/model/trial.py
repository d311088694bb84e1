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
from rlmatrix.model.verdict import CONCLUSIVE_OUTCOMES, FAILURES, OUTCOMES, Obstacle

_ID = r"^[\w-]{1,64}$"


@functools.cache
def evidence_adapter() -> TypeAdapter[Evidence]:
    """Return the reader and writer of evidence. It is slow to make, and few commands need it."""
    return TypeAdapter(Evidence)


class CaseKey(NamedTuple):
    """What two trials of `stress` share if they ran the same case."""

    name: str | int  # a known bug's signature, or the number of a drawn case
    program: str | None


def now() -> str:
    """Return the time in UTC, in the form in which records store it."""
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def new_trial_id() -> str:
    to_the_second = now()[:19].replace("-", "").replace(":", "")
    return f"{to_the_second}-{uuid.uuid4().hex[:10]}"


@dataclass(frozen=True, slots=True)
class Finding:
    """What `stress` made of a failure. Only the trial that first met it has the last two."""

    outcome: str
    signature: str
    symptom: str  # as the harness knows it
    case: dict[str, Any]  # the smallest that has it
    is_confirmed: bool = True  # by its script in fresh processes, or by a record in bugs/
    hides_others: bool = False  # its case did not get to the other checks
    lines: tuple[str, ...] = ()
    script: str | None = None
    # The id of its script's evidence, which is filed as a trial's is.
    evidence: Annotated[str, Field(pattern=_ID)] | None = None
    rounds: int | None = None  # that overflowed the usual stack, where its case lowers that
    # Of a patch's finding that its baseline lacks: by the baseline's stack, whether it fails there.
    on_baseline: dict[str, bool] | None = None


@dataclass(frozen=True, slots=True)
class LaterFailure:
    """A failure that followed the one which gave a trial its outcome, or another test's."""

    outcome: str
    signature: str
    lines: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of a cell, with its verdict."""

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
        """Return the test that a signature names, in the place where others have a function."""
        where = signature.partition(" <- ")[2]
        return where if self.tests and where in self.tests else None

    def by_test(self) -> dict[str | None, "Trial"]:
        """Return a trial for each test, and under None one for what the suite did outside them."""
        failures = self._failures_by_test()
        outcomes: dict[str | None, str] = dict((self.tests or {}).items())
        outcomes[None] = failures[None].outcome if None in failures else "pass"
        obstacles = self.test_obstacles or {}
        parts = {}
        for test, outcome in outcomes.items():
            failure = failures.get(test)
            parts[test] = Trial(
                id=self.id,
                finished=self.finished,
                outcome=outcome,
                seed=self.seed,
                signature=failure.signature if failure else None,
                lines=failure.lines if failure else (),
                obstacle=obstacles.get(test or ""),
            )
        if not self.has_verdict:
            parts[None] = replace(self, tests=None)
        return parts

    def _failures_by_test(self) -> dict[str | None, LaterFailure]:
        if not self.failed:
            return {}
        failures = {self.test_in(failure.signature): failure for failure in self.later}
        first = LaterFailure(self.outcome, self.signature or "", self.lines)
        failures[self.test_in(first.signature)] = first
        return failures

    @property
    def failures(self) -> list[tuple[str, str]]:
        """The outcome and the signature of each confirmed finding, or else of each failure."""
        if not self.failed:
            return []
        confirmed = [finding for finding in self.findings if finding.is_confirmed]
        if confirmed:
            return [(finding.outcome, finding.signature) for finding in confirmed]
        first = (self.outcome, self.signature or self.outcome)
        later = [(failure.outcome, failure.signature) for failure in self.later]
        return [first, *later]

    @property
    def met_every_check(self) -> bool:
        """Whether it got to every check, and so speaks against any failure that it lacks."""
        if self.tests:  # one's failure keeps no other from running
            return "pass" in self.tests.values()
        # Outside `stress`, wrong data and leaks are outcomes only of a program that ended well.
        if self.outcome == "pass" or (self.outcome == "wrong-data" and self.collectors):
            return True
        if not self.findings:
            return self.outcome == "leak"
        return all(finding.is_confirmed and not finding.hides_others for finding in self.findings)

    @property
    def has_verdict(self) -> bool:
        return self.outcome in CONCLUSIVE_OUTCOMES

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
        """The number of its trials that have a verdict."""
        return sum(trial.has_verdict for trial in self.trials)

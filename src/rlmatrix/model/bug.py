"""A known bug of TorchRL, as its record in bugs/ has it. docs/stress.md describes the keys."""

import functools
import math
import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config

from rlmatrix.model.stack import Stack
from rlmatrix.model.verdict import FAILURES, column_of, severity_of
from rlmatrix.model.versions import natural_key

_CHANCE_OF_A_MISS = 0.05
_EXCEPTION_OR_SIGNAL = re.compile(r"(?:in a thread, )?([A-Z]\w*|hang at exit|hang)\b.*")


def name_of(symptom: str) -> str:
    """Return what a signature says of a symptom, without its place, which differs by release."""
    if " stack overflow in " in symptom:
        return symptom
    exception_or_signal = _EXCEPTION_OR_SIGNAL.fullmatch(symptom)
    if exception_or_signal:
        return exception_or_signal[1]
    return symptom.replace("_", " ").replace("gpu ", "GPU ")


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class KnownCase:
    """One smallest case of a bug."""

    case: str
    symptom: str
    fails: Annotated[str, Field(pattern=r"^[1-9]\d*/[1-9]\d*$")]  # in so many of so many runs
    style: Literal["stock", "lean", "full"] = "full"  # of its shortest script
    message: str | None = None  # of its exception, as a signature has it
    fresh: bool = False  # forked processes would not show it
    # By the release of torch, how many rounds overflowed the usual stack. The case lowers it.
    rounds: dict[str, int] = field(default_factory=dict, hash=False)
    # The first and the last release of torchrl on which the script of that style was seen to fail.
    style_holds: tuple[str, str] | None = None

    @property
    def signature(self) -> str:
        return f"{name_of(self.symptom)} <- {self.case}"

    def style_holds_on(self, stack: Stack) -> bool:
        """Return whether its script shows it on this stack, for all that the record can tell."""
        if not self.style_holds or stack.is_patched:
            return False
        first, last = map(natural_key, self.style_holds)
        return first <= natural_key(stack.torchrl) <= last

    @property
    def _failures_and_runs(self) -> tuple[int, int]:
        failures, total = map(int, self.fails.split("/"))
        return failures, total

    @property
    def is_rare(self) -> bool:
        """Whether it passes more often than it fails."""
        failures, total = self._failures_and_runs
        return 2 * failures < total

    @property
    def runs(self) -> int:
        """The number of runs after which a miss is unlikely.

        Its rate is reckoned as if one more run had been made, and had passed.
        """
        failures, total = self._failures_and_runs
        chance_of_a_pass = 1 - failures / (total + 1)
        return math.ceil(math.log(_CHANCE_OF_A_MISS) / math.log(chance_of_a_pass))


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Bug:
    """The record of the findings that have one cause."""

    id: Annotated[str, Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")]
    title: str
    outcome: Annotated[str, Field(pattern=f"^({'|'.join(FAILURES)})$")]
    cases: Annotated[tuple[KnownCase, ...], Field(min_length=1)]
    cause: str
    way_round: str
    cost: str | None = None  # what it takes of the GPU
    follows: str | None = None  # which axis decides it, and the stacks that show that
    since: str | None = None  # the oldest release of torchrl on which it was seen
    fixed_in: str | None = None
    unless: tuple[str, ...] = ()  # settings that keep a collector with a case's settings from it
    upstream: tuple[str, ...] = ()
    also_seen_as: tuple[str, ...] = ()  # the signatures of its other findings

    @functools.cached_property
    def signatures(self) -> list[str]:
        return [known.signature for known in self.cases] + list(self.also_seen_as)

    @property
    def column(self) -> str:
        return column_of(self.outcome, self.cases[0].signature)

    @property
    def severity(self) -> tuple[int, int, str]:
        """A key that sorts bugs as `severity_of` sorts failures, and then by id."""
        column_rank, outcome_rank = severity_of(self.outcome, self.cases[0].signature)
        return column_rank, outcome_rank, self.id

    def is_rare_as(self, signature: str) -> bool:
        """Return whether this is the signature of a case that passes more often than it fails."""
        return any(known.is_rare for known in self.cases if known.signature == signature)

    def is_in(self, release: str) -> bool:
        """Return whether a release of torchrl lies between the bug's first sighting and its fix."""
        version = natural_key(release.partition("+")[0])
        is_fixed = self.fixed_in is not None and version >= natural_key(self.fixed_in)
        has_appeared = self.since is not None and natural_key(self.since) <= version
        return has_appeared and not is_fixed

    def has_symptom(self, symptom: str) -> bool:
        return any(known.symptom == symptom for known in self.cases)

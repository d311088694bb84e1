"""Sums up each cell's current trials."""

import functools
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from rlmatrix.model.errors import BadInput
from rlmatrix.model.setup import CellKey, Setup
from rlmatrix.model.trial import CaseKey, Finding, Pool, Record, Trial, trials_among
from rlmatrix.model.versions import natural_key
from rlmatrix.results import rates
from rlmatrix.results.pools import current_pools

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class _Example(NamedTuple):
    trial: Trial
    finding: Finding | None


@dataclass(frozen=True)
class Failure:
    """The trials of a cell that share a signature."""

    outcome: str
    signature: str
    trials: list[Trial]

    @functools.cached_property
    def _example(self) -> _Example:
        with_finding = []
        for trial in reversed(self.trials):  # since a later run may have written a better script
            for finding in trial.findings:
                if finding.signature == self.signature:
                    if finding.script:
                        return _Example(trial, finding)
                    with_finding.append(_Example(trial, finding))
        return with_finding[-1] if with_finding else _Example(self.trials[-1], None)

    @property
    def example(self) -> Trial:
        """The trial to show: the latest, or for `stress` the latest with the finding's script."""
        return self._example.trial

    @property
    def finding(self) -> Finding | None:
        return self._example.finding

    @property
    def test(self) -> str | None:
        return self.trials[0].test_in(self.signature)

    @property
    def lines(self) -> tuple[str, ...]:
        """The lines that describe this failure, which need not be its trial's first."""
        if self.finding:
            return self.finding.lines
        for later in self.example.later:
            if later.signature == self.signature:
                return later.lines
        return self.example.lines

    @property
    def steps(self) -> list[int]:
        return sorted(trial.step for trial in self.trials if trial.step is not None)


@dataclass(frozen=True)
class CellResult:
    """A cell's records, and what they add up to."""

    setup: Setup
    records: Sequence[Record]
    stale_trials: int = 0
    test: str | None = None  # where this is one test's part of a suite's cell
    is_absent: bool = False  # that test, whose trials then only say that it did not fail

    @functools.cached_property
    def parts(self) -> dict[str | None, "CellResult"]:
        """A cell for each test of a suite, and under None one for all that is no test's."""
        by_test: dict[str | None, list[Record]] = {None: []}
        for record in self.records:
            if isinstance(record, Trial) and record.tests:
                for test, part in record.by_test().items():
                    by_test.setdefault(test, []).append(part)
            else:
                by_test[None].append(record)
        if len(by_test) == 1:
            return {None: self}
        return {
            test: CellResult(self.setup, records, test=test) for test, records in by_test.items()
        }

    @property
    def tests(self) -> dict[str, "CellResult"]:
        """A cell for each test, if this is a suite."""
        if not any(trial.tests for trial in self.started):
            return {}
        return {test: part for test, part in self.parts.items() if test}

    @functools.cached_property
    def started(self) -> list[Trial]:
        """Its trials, with or without a verdict."""
        return trials_among(self.records)

    @functools.cached_property
    def trials(self) -> list[Trial]:
        """Its trials that have a verdict."""
        return [trial for trial in self.started if trial.has_verdict]

    @functools.cached_property
    def outcomes(self) -> Counter[str]:
        return Counter(trial.outcome for trial in self._due)

    @functools.cached_property
    def failures(self) -> list[Failure]:
        """Its distinct failures, the commonest first."""
        groups: dict[tuple[str, str], list[Trial]] = {}
        for trial in self.trials:
            for outcome, signature in trial.failures:
                groups.setdefault((outcome, signature), []).append(trial)
        failures = [
            Failure(outcome, signature, trials) for (outcome, signature), trials in groups.items()
        ]
        return sorted(failures, key=lambda failure: -len(failure.trials))

    @property
    def unexpected(self) -> list[Failure]:
        return [failure for failure in self.failures if failure.outcome != self.setup.expect]

    @property
    def failed(self) -> int:
        return sum(trial.failed for trial in self.trials)

    @property
    def has_passes(self) -> bool:
        """Whether any trial passed, or any test in one."""
        return any(
            trial.outcome == "pass" or "pass" in (trial.tests or {}).values()
            for trial in self.trials
        )

    @property
    def has_checked_data(self) -> bool:
        """Whether batches were checked of each of the user's collectors that delivered any."""
        uses = [use for trial in self.trials for use in trial.collectors]
        has_checked_one = any(use.batches_checked for use in uses)
        return has_checked_one and not any(use.is_unchecked for use in uses)

    @property
    def lost(self) -> list[Record]:
        """The records that should have had a verdict, and have none."""
        return [
            record for record in self._due if not record.has_verdict and record.outcome != "skipped"
        ]

    def failed_with(self, outcomes: Container[str]) -> int:
        """Count the trials that have such a failure, whichever came first in them."""
        count = 0
        for trial in self.trials:
            if any(outcome in outcomes for outcome, _ in trial.failures):
                count += 1
        return count

    @functools.cached_property
    def cases(self) -> set[CaseKey]:
        """The cases of `stress` that have a verdict."""
        return {trial.case_key for trial in self.trials if trial.case is not None}

    @functools.cached_property
    def latest_by_case(self) -> dict[CaseKey, Trial]:
        return {trial.case_key: trial for trial in self.started}

    @property
    def is_search(self) -> bool:
        """Whether it has `stress`'s sequence of cases, and not one that was asked for."""
        return bool(self.cases) and not self.setup.is_narrowed

    @property
    def case_count(self) -> int:
        """How many of its cases were drawn or asked for, and are no known bug's."""
        return sum(isinstance(case.name, int) for case in self.cases)

    @functools.cached_property
    def _due(self) -> list[Record]:
        """The records without those of known bugs that cannot show on this stack."""
        return [record for record in self.records if not _is_a_bug_that_cannot_run(record)]

    @property
    def reasons(self) -> list[str]:
        """The distinct reasons why records have no verdict."""
        return list(dict.fromkeys(record.reason for record in self._due if record.reason))

    @functools.cached_property
    def notes(self) -> Counter[str]:
        """The notes of its trials, and how many trials have each."""
        return Counter(note for trial in self.started for note in trial.notes)

    @property
    def extension_error(self) -> str | None:
        """Why TorchRL's compiled extension does not load, if a trial found that."""
        for trial in self.started:
            if trial.extension_error:
                return trial.extension_error
        return None

    @property
    def cuda_contexts(self) -> int | None:
        """The most CUDA contexts that any of its trials had."""
        counts = [trial.cuda_contexts for trial in self.trials if trial.cuda_contexts is not None]
        return max(counts, default=None)

    @property
    def suspect_card(self) -> str | None:
        """The one card that had every failure, where chance is an unlikely reason for that."""
        cards = {trial.gpu_uuids for trial in self.trials if trial.failed}
        if len(cards) != 1 or self.setup.simulated:
            return None
        (card,) = cards
        on_card = sum(trial.gpu_uuids == card for trial in self.trials)
        on_other_cards = len(self.trials) - on_card
        chance = rates.chance_of_so_many(self.failed, on_card, 0, on_other_cards)
        cards_used = len({trial.gpu_uuids for trial in self.trials})
        return ", ".join(card) if chance * cards_used <= rates.ALPHA else None


def _is_a_bug_that_cannot_run(record: Record) -> bool:
    return isinstance(record, Trial) and bool(record.probe) and record.obstacle == "unsupported"


Sightings = list[tuple[CellResult, Failure]]  # where one failure was seen


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Return the items by their key, in the order in which they came."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def distinct_failures(
    cells: Iterable[CellResult], *, with_expected: bool = True
) -> dict[tuple[str, str], Sightings]:
    """Return where each failure was seen, by its outcome and signature."""
    places: dict[tuple[str, str], Sightings] = {}
    for cell in cells:
        failures = cell.failures if with_expected else cell.unexpected
        for failure in failures:
            places.setdefault((failure.outcome, failure.signature), []).append((cell, failure))
    return places


def cells_of(pools: list[Pool]) -> list[CellResult]:
    """Return the result of each cell's current pool, in the order of the table."""
    all_verdicts: Counter[CellKey] = Counter()
    for pool in pools:
        all_verdicts[pool.setup.cell] += pool.verdicts
    cells = []
    for pool in current_pools(pools):
        # A skip record holds only until a later trial.
        records = [*trials_among(pool.records[:-1]), pool.records[-1]]
        stale_trials = all_verdicts[pool.setup.cell] - pool.verdicts
        cells.append(CellResult(pool.setup, records, stale_trials))
    return sorted(cells, key=_table_order)


def _table_order(cell: CellResult) -> tuple[object, ...]:
    setup = cell.setup
    return (
        setup.simulated,
        setup.driver != "simulated",  # the plain simulated row comes before its variants
        natural_key(setup.driver),
        setup.gpu or "",
        setup.engine or "",
        setup.stack.sort_key(),
        setup.work,
        setup.mode,
    )


def with_signature(failures: Iterable[Failure], text: str) -> list[Failure]:
    """Return the failures whose signature or test is this text, or else whose signature has it.

    Raises BadInput unless that leaves exactly one signature.
    """
    by_signature = grouped(failures, lambda failure: failure.signature)
    exact = [name for name, group in by_signature.items() if text in (name, group[0].test)]
    matching = exact or [name for name in by_signature if text in name]
    if len(matching) == 1:
        return by_signature[matching[0]]
    message = f"several signatures have {text!r}" if matching else f"no signature has {text!r}"
    choices = sorted(matching or by_signature)
    if choices:
        message += "; give one of these as --signature:"
    raise BadInput("\n  ".join([message, *choices]))

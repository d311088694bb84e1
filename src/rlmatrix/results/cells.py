"""Sums up each cell's current trials."""

import functools
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rlmatrix.model.errors import BadInput
from rlmatrix.model.setup import CellKey, Setup
from rlmatrix.model.trial import CaseKey, Finding, Pool, Record, Trial, trials_among
from rlmatrix.model.versions import natural
from rlmatrix.results import rates
from rlmatrix.results.pools import current_pools

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Failure:
    """The trials of a cell that share a signature."""

    outcome: str
    signature: str
    trials: list[Trial]

    @functools.cached_property
    def _told(self) -> tuple[Trial, Finding | None]:
        """The latest trial; of `stress`, the one that has the finding's script."""
        found = ((t, e) for t in self.trials for e in t.findings if e.signature == self.signature)
        return max(found, key=lambda each: bool(each[1].script), default=(self.trials[-1], None))

    @property
    def example(self) -> Trial:
        return self._told[0]

    @property
    def finding(self) -> Finding | None:
        return self._told[1]

    @property
    def test(self) -> str | None:
        return self.trials[0].test_in(self.signature)

    @property
    def lines(self) -> tuple[str, ...]:
        later = (each for each in self.example.later if each.signature == self.signature)
        return (self.finding or next(later, self.example)).lines

    @property
    def steps(self) -> list[int]:
        return sorted(trial.step for trial in self.trials if trial.step is not None)


@dataclass(frozen=True)
class CellResult:
    setup: Setup
    records: Sequence[Record]
    stale_trials: int = 0
    test: str | None = None  # where this is one test's part of a suite's cell
    is_absent: bool = False  # that test, whose trials then only say that it did not fail

    @functools.cached_property
    def parts(self) -> dict[str | None, "CellResult"]:
        """Of a suite, a cell for each test. Under None is all that is no test's."""
        records: dict[str | None, list[Record]] = {None: []}
        for record in self.records:
            if isinstance(record, Trial) and record.tests:
                for test, part in record.by_test().items():
                    records.setdefault(test, []).append(part)
            else:
                records[None].append(record)
        if len(records) == 1:
            return {None: self}
        return {test: CellResult(self.setup, each, test=test) for test, each in records.items()}

    @property
    def tests(self) -> dict[str, "CellResult"]:
        has_any = any(trial.tests for trial in self.started)
        return {test: part for test, part in self.parts.items() if test} if has_any else {}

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
        groups: dict[tuple[str, str], list[Trial]] = {}
        for trial in self.trials:
            for key in trial.failures:
                groups.setdefault(key, []).append(trial)
        return sorted(
            (Failure(*key, each) for key, each in groups.items()), key=lambda f: -len(f.trials)
        )

    @property
    def unexpected(self) -> list[Failure]:
        return [each for each in self.failures if each.outcome != self.setup.expect]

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
        return [each for each in self._due if not each.has_verdict and each.outcome != "skipped"]

    def failed_with(self, outcomes: Container[str]) -> int:
        """How many trials have such a failure, whichever came first in them."""
        return sum(any(kind in outcomes for kind, _ in trial.failures) for trial in self.trials)

    @functools.cached_property
    def cases(self) -> set[CaseKey]:
        """Those that have a verdict, where the trials are of `stress`."""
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
        """How many of them were drawn or asked for, and are no known bug's."""
        return sum(isinstance(number, int) for number, _ in self.cases)

    @functools.cached_property
    def _due(self) -> list[Record]:
        """The records without those of known bugs that cannot show on this stack."""
        return [record for record in self.records if not _is_a_bug_that_cannot_run(record)]

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(trial.reason for trial in self._due if trial.reason))

    @functools.cached_property
    def notes(self) -> Counter[str]:
        """With how many trials have each."""
        return Counter(note for trial in self.started for note in trial.notes)

    @property
    def extension_error(self) -> str | None:
        return next(filter(None, (trial.extension_error for trial in self.started)), None)

    @property
    def cuda_contexts(self) -> int | None:
        counts = (trial.cuda_contexts for trial in self.trials)
        return max((count for count in counts if count is not None), default=None)

    @property
    def suspect_card(self) -> str | None:
        """The one card that had every failure, where chance is an unlikely reason for that."""
        cards = {trial.gpu_uuids for trial in self.trials if trial.failed}
        if len(cards) != 1 or self.setup.simulated:
            return None
        (card,) = cards
        on_card = sum(trial.gpu_uuids == card for trial in self.trials)
        chance = rates.chance_of_so_many(self.failed, on_card, 0, len(self.trials) - on_card)
        cards_used = len({trial.gpu_uuids for trial in self.trials})
        return ", ".join(card) if chance * cards_used <= rates.ALPHA else None


def _is_a_bug_that_cannot_run(record: Record) -> bool:
    return isinstance(record, Trial) and bool(record.probe) and record.obstacle == "unsupported"


Places = list[tuple[CellResult, Failure]]  # where one failure was seen


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def distinct_failures(
    cells: Iterable[CellResult], with_expected: bool = True
) -> dict[tuple[str, str], Places]:
    """By outcome and signature."""
    places = ((c, each) for c in cells for each in (c.failures if with_expected else c.unexpected))
    return grouped(places, lambda place: (place[1].outcome, place[1].signature))


def cells_of(pools: list[Pool]) -> list[CellResult]:
    all_verdicts: Counter[CellKey] = Counter()
    for pool in pools:
        all_verdicts[pool.setup.cell] += pool.verdicts
    cells = [
        CellResult(
            pool.setup,
            # A skip record holds only until a later trial.
            [*trials_among(pool.records[:-1]), pool.records[-1]],
            all_verdicts[pool.setup.cell] - pool.verdicts,
        )
        for pool in current_pools(pools)
    ]
    return sorted(cells, key=_order)


def _order(cell: CellResult) -> tuple[object, ...]:
    setup = cell.setup
    place = (setup.simulated, setup.driver != "simulated", natural(setup.driver), setup.gpu or "")
    return (*place, setup.engine or "", setup.stack.sort_key(), setup.work, setup.mode)


def with_signature(failures: Iterable[Failure], text: str) -> list[Failure]:
    """Those with the one signature that is this text, or else has it."""
    by_name = grouped(failures, lambda each: each.signature)
    exact = [name for name, each in by_name.items() if text in (name, each[0].test)]
    names = exact or [name for name in by_name if text in name]
    if len(names) == 1:
        return by_name[names[0]]
    cause = f"several signatures have {text!r}" if names else f"no signature has {text!r}"
    listed = sorted(names or by_name)
    raise BadInput(
        "\n  ".join([cause + "; give one of these as --signature:" * bool(listed), *listed])
    )

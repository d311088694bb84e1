"""Chooses each cell's current trials, and sums them up."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rlmatrix.results import rates
from rlmatrix.results.records import Pool, Setup, Trial
from rlmatrix.stack import natural


@dataclass(frozen=True)
class Failure:
    """The trials of a cell that share a signature."""

    outcome: str
    signature: str
    trials: list[Trial]

    @property
    def steps(self) -> list[int]:
        return sorted(trial.step for trial in self.trials if trial.step is not None)


@dataclass(frozen=True)
class Cell:
    setup: Setup
    records: list[Trial]
    stale_trials: int = 0

    @functools.cached_property
    def trials(self) -> list[Trial]:
        """Those with a verdict."""
        return [trial for trial in self.records if trial.has_verdict]

    @functools.cached_property
    def outcomes(self) -> Counter[str]:
        return Counter(trial.outcome for trial in self.records)

    @functools.cached_property
    def failures(self) -> list[Failure]:
        groups: dict[tuple[str, str], list[Trial]] = {}
        for trial in self.trials:
            if trial.failed:
                groups.setdefault((trial.outcome, trial.signature or trial.outcome), []).append(
                    trial
                )
        return sorted(
            (Failure(*key, each) for key, each in groups.items()), key=lambda f: -len(f.trials)
        )

    @property
    def failed(self) -> int:
        return sum(len(failure.trials) for failure in self.failures)

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(trial.reason for trial in self.records if trial.reason))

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


def current_pools(pools: Iterable[Pool], prefer_verdicts: bool = False) -> list[Pool]:
    """For each cell the pool last asked for, without the excuses that trials have answered."""

    def rank(pool: Pool) -> tuple[bool, bool, str]:
        return (
            prefer_verdicts and pool.verdicts > 0,
            prefer_verdicts and pool.was_started,
            pool.selected,
        )

    chosen = {pool.setup.cell: pool for pool in sorted(pools, key=rank)}
    answered = {key for pool in chosen.values() if pool.was_started for key in _answers(pool.setup)}
    excuses: dict[tuple[object, ...], Pool] = {}
    for pool in sorted(chosen.values(), key=lambda each: each.selected):
        if not pool.was_started and _question(pool.setup) not in answered:
            for vaguer in _answers(pool.setup):
                excuses.pop(vaguer, None)
            excuses[_question(pool.setup)] = pool
    return [pool for pool in chosen.values() if pool.was_started] + list(excuses.values())


def _question(setup: Setup) -> tuple[object, ...]:
    """What an excuse is about. It may not know the stack's tensordict, or the GPU."""
    return (*setup.stack.as_json().values(), setup.scenario, setup.row, setup.gpu)


def _answers(setup: Setup) -> list[tuple[object, ...]]:
    torch, cuda, torchrl, tensordict, python = setup.stack.as_json().values()
    return [
        (torch, cuda, torchrl, each, python, setup.scenario, setup.row, gpu)
        for each in (tensordict, None)
        for gpu in (setup.gpu, None)
    ]


def cells_of(pools: list[Pool]) -> list[Cell]:
    all_verdicts: Counter[tuple[object, ...]] = Counter()
    for pool in pools:
        all_verdicts[pool.setup.cell] += pool.verdicts
    cells = [
        Cell(
            pool.setup,
            # An excuse holds until a later trial answers it.
            [each for each in pool.trials if each.seed is not None or each is pool.trials[-1]],
            all_verdicts[pool.setup.cell] - pool.verdicts,
        )
        for pool in current_pools(pools)
    ]
    return sorted(cells, key=_order)


def _order(cell: Cell) -> tuple[object, ...]:
    setup = cell.setup
    place = (setup.simulated, setup.driver != "simulated", natural(setup.driver), setup.gpu or "")
    return (*place, setup.engine or "", setup.stack.sort_key(), setup.scenario, setup.mode)

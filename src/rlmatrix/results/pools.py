"""Which stored trials count together, and which of a cell's pools is the current one."""

from collections.abc import Iterable, Sequence

from rlmatrix.model.setup import PoolKey, SkipKey
from rlmatrix.model.trial import Pool, Record, SkipRecord, Trial


def merge(pools: Iterable[Pool]) -> list[Pool]:
    """Return one pool for each setup that has records, in which none is counted twice."""
    latest: dict[PoolKey, Pool] = {}
    records: dict[PoolKey, dict[str, Record]] = {}
    previous_setup = None
    for pool in pools:
        # A cell's files come one after another, and comparing setups is cheaper than a key.
        if pool.setup != previous_setup:
            previous_setup = pool.setup
            key = pool.setup.pool
        by_name = records.setdefault(key, {})
        for record in pool.records:
            name = "skip" if isinstance(record, SkipRecord) else record.id  # one skip is enough
            if name not in by_name or record.finished > by_name[name].finished:
                by_name[name] = record
        if key not in latest or pool.selected > latest[key].selected:
            latest[key] = pool
    merged = []
    for key, pool in latest.items():
        if oldest_first := sorted(records[key].values(), key=lambda record: record.finished):
            merged.append(Pool(pool.setup, oldest_first, pool.selected))
    return merged


def current_pools(pools: Iterable[Pool], *, prefer_verdicts: bool = False) -> list[Pool]:
    """Return the pool last asked for of each cell, without the skips that trials have replaced.

    `prefer_verdicts` keeps a cell's trials when a later run could not add any, unless that run
    found the cell broken: they then describe code that is gone.
    """

    def rank(pool: Pool) -> tuple[bool, bool, str]:
        if not prefer_verdicts:
            return False, False, pool.selected
        is_broken = _is_broken(pool)
        return pool.verdicts > 0 or is_broken, pool.was_started or is_broken, pool.selected

    by_cell = {pool.setup.cell: pool for pool in sorted(pools, key=rank)}
    oldest_first = sorted(
        map(_without_replaced_cases, by_cell.values()), key=lambda pool: pool.selected
    )
    started = [pool for pool in oldest_first if pool.was_started]
    skipped = [pool for pool in oldest_first if not pool.was_started]
    skips = _standing_skips(skipped, started, prefer_verdicts=prefer_verdicts)
    broken = {key for key, pool in skips.items() if _is_broken(pool)}
    still_true = [pool for pool in started if broken.isdisjoint(pool.setup.skips_replaced())]
    return [*still_true, *skips.values()]


def _standing_skips(
    skipped: Sequence[Pool], started: Sequence[Pool], *, prefer_verdicts: bool
) -> dict[SkipKey, Pool]:
    """Return the skipped pools that no trial and no later skip replaces. Both come oldest first."""
    replaced_at = {key: pool.selected for pool in started for key in pool.setup.skips_replaced()}
    standing: dict[SkipKey, Pool] = {}
    for pool in skipped:
        key = pool.setup.skip_key
        # Earlier trials say nothing of a failure since, but another host's do replace "not here".
        outlives_trials = _is_broken(pool) or (_had_trouble(pool) and not prefer_verdicts)
        if key not in replaced_at or (outlives_trials and replaced_at[key] < pool.selected):
            for vaguer in pool.setup.skips_replaced():
                standing.pop(vaguer, None)
            standing[key] = pool
    return standing


def _without_replaced_cases(pool: Pool) -> Pool:
    """Drop the trials of a case that has run again since, with another program."""
    last = pool.records[-1]
    if not (isinstance(last, Trial) and last.program):
        return pool
    latest_programs = {trial.case_key.name: trial.program for trial in pool.trials}
    current: list[Record] = [
        record
        for record in pool.records
        if isinstance(record, SkipRecord) or latest_programs[record.case_key.name] == record.program
    ]
    return Pool(pool.setup, current, pool.selected)


def _is_broken(pool: Pool) -> bool:
    return pool.records[-1].obstacle == "broken"


def _had_trouble(pool: Pool) -> bool:
    return pool.records[-1].obstacle == "trouble"

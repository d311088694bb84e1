"""Which stored trials count together, and which of a cell's pools is the current one."""

from collections.abc import Iterable

from rlmatrix.model.setup import Key
from rlmatrix.model.trial import Pool, Trial


def merge(pools: Iterable[Pool]) -> list[Pool]:
    """One pool for each setup, in which no trial is counted twice."""
    merged: dict[Key, Pool] = {}
    trials: dict[Key, dict[str, Trial]] = {}
    previous = None
    for pool in pools:
        if pool.setup != previous:  # a cell's files come in runs, and comparing is the cheaper
            previous, key = pool.setup, pool.setup.pool
        known = trials.setdefault(key, {})
        for trial in pool.trials:
            if trial.id not in known or trial.finished > known[trial.id].finished:
                known[trial.id] = trial
        if key not in merged or pool.selected > merged[key].selected:
            merged[key] = pool
    return [
        Pool(pool.setup, sorted(trials[key].values(), key=lambda t: t.finished), pool.selected)
        for key, pool in merged.items()
        if trials[key] or trials.get(pool.setup.pool_without_builds)
    ]


def current_pools(pools: Iterable[Pool], prefer_verdicts: bool = False) -> list[Pool]:
    """For each cell the pool last asked for, without the excuses that trials have answered.

    `prefer_verdicts` keeps a cell's trials when a later run could not add any, unless that run
    found the cell broken: they then describe code that is gone.
    """

    def rank(pool: Pool) -> tuple[bool, bool, str]:
        return (
            prefer_verdicts and (pool.verdicts > 0 or _is_broken(pool)),
            prefer_verdicts and (pool.was_started or _is_broken(pool)),
            pool.selected,
        )

    chosen = {pool.setup.cell: pool for pool in sorted(_with_older_trials(pools), key=rank)}
    chosen = {cell: _without_replaced_cases(pool) for cell, pool in chosen.items()}
    oldest_first = sorted(chosen.values(), key=lambda pool: pool.selected)
    started = [pool for pool in oldest_first if pool.was_started]
    answered_at = {key: pool.selected for pool in started for key in pool.setup.answers()}
    excuses: dict[Key, Pool] = {}
    for pool in oldest_first:
        if pool.was_started:
            continue
        # Earlier trials say nothing of a failure since, but another host's do answer "not here".
        outlives_trials = _is_broken(pool) or (_had_trouble(pool) and not prefer_verdicts)
        answered = answered_at.get(pool.setup.question)
        if answered is None or (outlives_trials and answered < pool.selected):
            for vaguer in pool.setup.answers():
                excuses.pop(vaguer, None)
            excuses[pool.setup.question] = pool
    broken = {question for question, pool in excuses.items() if _is_broken(pool)}
    still_true = [pool for pool in started if broken.isdisjoint(pool.setup.answers())]
    return still_true + list(excuses.values())


def _without_replaced_cases(pool: Pool) -> Pool:
    """Drop the trials of a case that has run again since, with another program."""
    if not pool.trials[-1].program:
        return pool
    programs = dict(trial.case_key for trial in pool.trials)
    current = [trial for trial in pool.trials if trial.case_key in programs.items()]
    return Pool(pool.setup, current, pool.selected)


def _is_broken(pool: Pool) -> bool:
    return pool.trials[-1].obstacle == "broken"


def _had_trouble(pool: Pool) -> bool:
    return pool.trials[-1].obstacle == "trouble"


def _with_older_trials(pools: Iterable[Pool]) -> list[Pool]:
    """Trials stored without their builds join the pool last asked for that is otherwise alike."""
    by_key = {pool.setup.pool: pool for pool in sorted(pools, key=lambda each: each.selected)}
    for key, pool in reversed([*by_key.items()]):
        vaguer = pool.setup.pool_without_builds
        if vaguer != key and (older := by_key.pop(vaguer, None)):
            trials = sorted([*older.trials, *pool.trials], key=lambda each: each.finished)
            setup = pool.setup if pool.trials else older.setup
            by_key[key] = Pool(setup, trials, max(pool.selected, older.selected))
    return [pool for pool in by_key.values() if pool.trials]

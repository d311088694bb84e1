"""How long trials have taken, for estimates."""

import functools
import statistics
from collections.abc import Iterable

from rlmatrix.model.trial import Pool
from rlmatrix.results import store
from rlmatrix.system import paths


def mean_seconds(pools: Iterable[Pool]) -> dict[str, float]:
    """Return the mean length of a trial of each scenario that these pools have."""
    seconds: dict[str, list[float]] = {}
    for pool in pools:
        measured = [trial.seconds for trial in pool.trials if trial.seconds]
        seconds.setdefault(pool.setup.scenario, []).extend(measured)
    return {scenario: statistics.fmean(values) for scenario, values in seconds.items() if values}


@functools.cache
def published() -> dict[str, float]:
    """Return `mean_seconds` of the results that ship with rlmatrix, which two cores have made."""
    pools: list[Pool] = []
    for path in store.results_files(paths.RESULTS):
        pools += store.read(path) or []
    return mean_seconds(pools)

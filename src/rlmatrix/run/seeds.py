"""Gives trial k of a scenario the same seed on every stack, so that their data can be compared."""

import random
import threading
from collections.abc import Iterable

from rlmatrix.model.setup import CellKey, Setup
from rlmatrix.model.trial import Pool


class Seeds:
    """The seeds that each scenario has had, and which of them each cell has used."""

    def __init__(self, earlier: Iterable[Pool]) -> None:
        self._by_scenario: dict[str, dict[int, None]] = {}  # in the order of their first use
        self._used: dict[CellKey, set[int]] = {}  # by cell
        self._lock = threading.Lock()
        for pool in earlier:
            seeds = [trial.seed for trial in pool.trials]
            if not pool.setup.mode:
                self._by_scenario.setdefault(pool.setup.work, {}).update(dict.fromkeys(seeds))
            self._used.setdefault(pool.setup.cell, set()).update(seeds)

    def next_for(self, setup: Setup) -> int:
        """Return the first of its scenario's seeds that this cell has not had, or a new one."""
        with self._lock:
            known = self._by_scenario.setdefault(setup.work, {})
            used = self._used.setdefault(setup.cell, set())
            unused = [seed for seed in known if seed not in used]
            new_seed = random.randrange(2**31)
            seed = unused[0] if unused else new_seed
            known[seed] = None
            used.add(seed)
            return seed

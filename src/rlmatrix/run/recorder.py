"""Files each trial, and each reason for not running one, as soon as it is known."""

import threading
import uuid
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from rlmatrix import files
from rlmatrix.errors import BadInput
from rlmatrix.results import store
from rlmatrix.results.records import Pool, Setup, Trial, now
from rlmatrix.trial.evidence import Evidence


def new_trial_id() -> str:
    return f"{now()[:19].replace('-', '').replace(':', '')}-{uuid.uuid4().hex[:10]}"


class Recorder:
    def __init__(self, folder: Path, published: Path | None) -> None:
        try:
            (folder / "trials").mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise BadInput(f"--out {folder}: cannot make that folder ({error.strerror})") from None
        self.folder = folder
        earlier = store.load(folder, *filter(None, [published]))
        self._pools = {pool.setup.pool: pool for pool in earlier}
        self._latest = {p.setup.cell: p for p in sorted(earlier, key=lambda p: p.selected)}
        self._asked: dict[tuple[object, ...], Setup] = {}
        self.new_verdicts: Counter[tuple[object, ...]] = Counter()
        self._lock = threading.Lock()

    def ask(self, setup: Setup) -> int:
        """Makes this the cell's current setup, and returns how many verdicts it has already."""
        with self._lock:
            self._asked[setup.pool] = setup
            pool = self._pools.get(setup.pool)
        if (
            pool
            and pool.was_started
            and (self._latest[setup.cell] is not pool or pool.setup != setup)
        ):
            self.add(setup, pool.trials[-1])  # as when an edit to a script is undone
        return pool.verdicts if pool else 0

    def add(self, setup: Setup, trial: Trial, evidence: Evidence | None = None) -> None:
        added = store.add(self.folder, setup, trial, evidence)
        with self._lock:
            pool = self._pools.setdefault(setup.pool, Pool(setup, []))
            pool.setup, pool.selected = setup, added.selected
            self._latest[setup.cell] = pool
            self.new_verdicts[setup.pool] += bool(evidence) and trial.has_verdict
            pool.trials = [*(each for each in pool.trials if each.id != trial.id), trial]

    def excuse(self, setups: Iterable[Setup], outcome: str, reason: str) -> None:
        for setup in setups:
            with self._lock:
                self._asked[setup.pool] = setup
            # The same id each time, so that excuses do not pile up.
            self.add(
                setup, Trial(f"excuse-{files.digest(setup.cell)}", now(), outcome, reason=reason)
            )

    def unanswered(self) -> list[Setup]:
        with self._lock:
            return [setup for key, setup in self._asked.items() if key not in self._pools]

    def last_reason(self, setup: Setup) -> str | None:
        pool = self._pools.get(setup.pool)
        return pool.trials[-1].reason if pool else None

    def trials(self, setup: Setup) -> list[Trial]:
        """Those that were started, oldest first."""
        pool = self._pools.get(setup.pool)
        return [each for each in pool.trials if each.seed is not None] if pool else []

    def everything(self) -> list[Pool]:
        return list(self._pools.values())

    def pools(self) -> list[Pool]:
        """This run's cells, with their earlier trials."""
        return [self._pools[key] for key in self._asked if key in self._pools]

"""Files each trial, and each reason for not running one, as soon as it is known."""

import threading
from collections.abc import Iterable
from pathlib import Path

from rlmatrix.model.digest import digest
from rlmatrix.model.errors import BadInput, Unavailable
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.setup import Key, Setup
from rlmatrix.model.trial import Pool, Trial, now
from rlmatrix.results import folders, store
from rlmatrix.results.cells import CellResult
from rlmatrix.results.pools import merge
from rlmatrix.system import files
from rlmatrix.system.privacy import Mask


class Recorder:
    def __init__(self, folder: Path, with_published: bool = False) -> None:
        try:
            (folder / "trials").mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise BadInput(f"--out {folder}: cannot make that folder ({error.strerror})") from None
        if folder == folders.LOCAL and not (folder / ".gitignore").exists():
            files.write_atomically(folder / ".gitignore", "*\n")  # in any repository, not only ours
        self.folder = folder
        self.unread: list[str] = []
        earlier = store.load(folder, *[folders.PUBLISHED] * with_published, unread=self.unread)
        self._pools = {pool.setup.pool: pool for pool in earlier}
        self._latest = {p.setup.cell: p for p in sorted(earlier, key=lambda p: p.selected)}
        self._asked: dict[Key, Setup] = {}
        self._reused: set[Key] = set()  # the pools whose earlier trials count for this run
        self._filed: set[str] = set()  # the ids of this run's own records
        self._stale: set[str] = set()  # and of those whose own program has changed
        self._excused_at = {p.setup.question: p.selected for p in earlier if not p.was_started}
        self._lock = threading.RLock()

    def ask(self, setup: Setup, *, reuses_trials: bool = False) -> None:
        """Makes this the cell's current setup, as when an edit to a script is undone."""
        with self._lock:
            self._asked[setup.pool] = setup
            if reuses_trials:
                self._reused.add(setup.pool)
            # A trial is never filed again under builds that it did not record.
            older, unbuilt = self._pools.get(setup.pool_without_builds), setup.without_builds()
            if older and older.was_started and older.setup != unbuilt:
                self._file_again(unbuilt, older.trials[-1])
            own = self._pools.get(setup.pool)
            if own and own.setup == setup and self._is_current(own):
                return
            if own and own.was_started:
                self._file_again(setup, own.trials[-1])
            elif older and older.was_started:
                self._note(store.select(self.folder, setup))

    def _is_current(self, pool: Pool) -> bool:
        excuses = (self._excused_at.get(question, "") for question in pool.setup.answers())
        return self._latest[pool.setup.cell] is pool and max(excuses) <= pool.selected

    def _file_again(self, setup: Setup, trial: Trial) -> None:
        self._note(store.add(self.folder, setup, trial))

    def add(self, setup: Setup, trial: Trial, evidence: Evidence | None = None) -> None:
        self._filed.add(trial.id)
        self._note(store.add(self.folder, setup, trial, evidence))

    def _note(self, added: Pool) -> None:
        setup, ids = added.setup, {each.id for each in added.trials}
        with self._lock:
            pool = self._latest[setup.cell] = self._pools.setdefault(setup.pool, Pool(setup, []))
            pool.setup, pool.selected = setup, added.selected
            pool.trials = [*(each for each in pool.trials if each.id not in ids), *added.trials]

    def excuse(self, setups: Iterable[Setup], error: Unavailable, mask: Mask | None = None) -> None:
        """File why these cells could not be run."""
        reason = (mask or Mask()).text(str(error))
        for setup in setups:
            with self._lock:
                self._asked[setup.pool] = setup
            # The same id each time, so that excuses do not pile up.
            name = f"excuse-{digest(setup.cell)}"
            record = Trial(name, now(), error.outcome, reason=reason, obstacle=error.obstacle)
            self.add(setup, record)

    def set_aside(self, trials: Iterable[Trial]) -> None:
        """Keep these earlier trials from counting for this run."""
        self._stale.update(trial.id for trial in trials)

    def unanswered(self) -> list[Setup]:
        return [cell.setup for cell in self.cells_of_this_run() if not cell.records]

    def cells_of_this_run(self) -> list[CellResult]:
        """Return the cells asked for, with this run's records and the earlier ones it reuses."""
        with self._lock:
            return [CellResult(setup, self._records_for(setup)) for setup in self._asked.values()]

    def _records_for(self, setup: Setup) -> list[Trial]:
        records = []
        for pool in self._counted_with(setup):
            for trial in pool.trials:
                # A case of `stress` is not run again, even if it got no verdict.
                is_done = trial.has_verdict or trial.case is not None
                is_done = is_done and trial.id not in self._stale
                if trial.id in self._filed or (is_done and setup.pool in self._reused):
                    records.append(trial)
        return records

    def last_reason(self, setup: Setup) -> str | None:
        pool = self._pools.get(setup.pool)
        return pool.trials[-1].reason if pool and pool.trials else None

    def result(self, setup: Setup) -> CellResult:
        """Of the trials that were started, oldest first."""
        trials = (each for pool in self._counted_with(setup) for each in pool.trials)
        started = (each for each in trials if each.seed is not None)
        return CellResult(setup, sorted(started, key=lambda each: each.finished))

    def everything(self) -> list[Pool]:
        return list(self._pools.values())

    def pools(self) -> list[Pool]:
        """This run's cells, with their earlier trials."""
        return merge(p for setup in self._asked.values() for p in self._counted_with(setup))

    def _counted_with(self, setup: Setup) -> list[Pool]:
        keys = dict.fromkeys((setup.pool, setup.pool_without_builds))
        return [self._pools[key] for key in keys if key in self._pools]

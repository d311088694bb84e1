"""Files each trial, and each reason for not running one, as soon as it is known."""

import threading
from collections.abc import Iterable
from pathlib import Path

from rlmatrix.model.digest import digest
from rlmatrix.model.errors import BadInput, Unavailable
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.setup import PoolKey, Setup
from rlmatrix.model.trial import Pool, Record, SkipRecord, Trial, now
from rlmatrix.results import folders, store
from rlmatrix.results.cells import CellResult
from rlmatrix.results.pools import merge
from rlmatrix.system import files
from rlmatrix.system.privacy import Mask


class Recorder:
    """One run's view of a results folder: what was there before, and what the run has added."""

    def __init__(self, folder: Path, *, with_published: bool = False) -> None:
        _make_folder(folder)
        self.folder = folder
        self.unread: list[str] = []
        sources = [folder, folders.PUBLISHED] if with_published else [folder]
        earlier = store.load(*sources, unread=self.unread)
        self._pools = {pool.setup.pool: pool for pool in earlier}
        oldest_first = sorted(earlier, key=lambda pool: pool.selected)
        self._latest = {pool.setup.cell: pool for pool in oldest_first}
        self._skipped_at = {
            pool.setup.skip_key: pool.selected for pool in earlier if not pool.was_started
        }
        self._asked: dict[PoolKey, Setup] = {}
        self._reused: set[PoolKey] = set()  # the pools whose earlier trials count for this run
        self._filed_ids: set[str] = set()  # of this run's own records
        self._stale_ids: set[str] = set()  # of earlier trials that must be run again
        self._lock = threading.RLock()

    def ask(self, setup: Setup, *, reuses_trials: bool = False) -> None:
        """Make this the cell's current setup, as is needed when an edit to a script is undone."""
        with self._lock:
            self._asked[setup.pool] = setup
            if reuses_trials:
                self._reused.add(setup.pool)
            pool = self._pools.get(setup.pool)
            if not pool or not pool.was_started:
                return
            if pool.setup != setup or not self._is_current(pool):
                # Writing its last record again stamps the pool as the one selected last.
                self._remember(store.add(self.folder, setup, pool.records[-1]))

    def _is_current(self, pool: Pool) -> bool:
        """Return whether no other pool of its cell, and no skip, was selected after this one."""
        skipped_at = max(self._skipped_at.get(key, "") for key in pool.setup.skips_replaced())
        return self._latest[pool.setup.cell] is pool and skipped_at <= pool.selected

    def add(self, setup: Setup, record: Record, evidence: Evidence | None = None) -> None:
        """File a record, in place of any that has its id."""
        self._filed_ids.add(record.id)
        self._remember(store.add(self.folder, setup, record, evidence))

    def _remember(self, added: Pool) -> None:
        setup = added.setup
        added_ids = {record.id for record in added.records}
        with self._lock:
            pool = self._pools.setdefault(setup.pool, Pool(setup, []))
            others = [record for record in pool.records if record.id not in added_ids]
            pool.setup = setup
            pool.selected = added.selected
            pool.records = [*others, *added.records]
            self._latest[setup.cell] = pool

    def skip(self, setups: Iterable[Setup], error: Unavailable, mask: Mask | None = None) -> None:
        """File why these cells could not be run."""
        reason = (mask or Mask()).text(str(error))
        for setup in setups:
            with self._lock:
                self._asked[setup.pool] = setup
            name = f"skip-{digest(setup.cell)}"  # the same each time, so that they do not pile up
            self.add(setup, SkipRecord(name, now(), error.outcome, reason, error.obstacle))

    def set_aside(self, trials: Iterable[Trial]) -> None:
        """Keep these earlier trials from counting for this run."""
        self._stale_ids.update(trial.id for trial in trials)

    def without_records(self) -> list[Setup]:
        """Return the cells that this run has asked for, and has neither tried nor skipped."""
        return [cell.setup for cell in self.cells_of_this_run() if not cell.records]

    def cells_of_this_run(self) -> list[CellResult]:
        """Return the cells asked for, with this run's records and the earlier ones it reuses."""
        with self._lock:
            return [CellResult(setup, self._counted(setup)) for setup in self._asked.values()]

    def _counted(self, setup: Setup) -> list[Record]:
        reuses = setup.pool in self._reused
        return [
            record
            for record in self._pool_of(setup).records
            if record.id in self._filed_ids or (reuses and self._is_done(record))
        ]

    def _is_done(self, record: Record) -> bool:
        """Return whether an earlier record spares this run a trial."""
        if isinstance(record, SkipRecord) or record.id in self._stale_ids:
            return False
        # A case of `stress` is not run again, even if it got no verdict.
        return record.has_verdict or record.case is not None

    def last_reason(self, setup: Setup) -> str | None:
        """Return why this setup's latest record has no verdict, if it has none."""
        records = self._pool_of(setup).records
        return records[-1].reason if records else None

    def result(self, setup: Setup) -> CellResult:
        """Return a cell with all trials of this setup, oldest first, and without its skips."""
        trials = self._pool_of(setup).trials
        return CellResult(setup, sorted(trials, key=lambda trial: trial.finished))

    def everything(self) -> list[Pool]:
        """Return all pools of the folder, whether or not this run asked for them."""
        return list(self._pools.values())

    def pools(self) -> list[Pool]:
        """Return this run's cells, with their earlier trials."""
        return merge(map(self._pool_of, self._asked.values()))

    def _pool_of(self, setup: Setup) -> Pool:
        return self._pools.get(setup.pool) or Pool(setup, [])


def _make_folder(folder: Path) -> None:
    try:
        (folder / "trials").mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise BadInput(f"--out {folder}: cannot make that folder ({error.strerror})") from None
    if folder == folders.LOCAL and not (folder / ".gitignore").exists():
        files.write_atomically(folder / ".gitignore", "*\n")  # in any repository, not only ours

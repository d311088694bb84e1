"""Where results are looked for."""

from collections.abc import Sequence
from pathlib import Path

from rlmatrix.model.errors import BadInput, CannotRun
from rlmatrix.model.trial import Pool
from rlmatrix.results import store
from rlmatrix.results.cells import CellResult, cells_of
from rlmatrix.results.gate import Results
from rlmatrix.results.runs import Runs
from rlmatrix.system import paths

PUBLISHED = Path("results")
LOCAL = Path("results/local")
USUAL = (LOCAL, PUBLISHED, paths.RESULTS)


def or_default(folders: Sequence[Path]) -> Sequence[Path]:
    """Return these folders, or else the local results, or the published if those are all."""
    is_only_published = PUBLISHED.is_dir() and not any(store.results_files(LOCAL))
    if folders:
        return folders
    return [PUBLISHED] if is_only_published else [LOCAL]


def known_results(folders: Sequence[Path]) -> list[Pool]:
    """Return the pools in these folders, or in all the usual ones if none is given."""
    return store.load(*(folders or USUAL))


def cells_in(*folders: Path, unread: list[str] | None = None) -> list[CellResult]:
    """Return the cells in these folders.

    Files that cannot be read are added to `unread`, for the report to name.
    """
    return cells_of(_pools_in(folders, [] if unread is None else unread))


def results_in(*folders: Path) -> Results:
    """Return the cells, with all that the gate must know of what the folders lack."""
    unread: list[str] = []
    pools = _pools_in(folders, unread)
    runs = Runs(folders, unread)
    cells = [runs.without_earlier_losses(cell) for cell in cells_of(pools)]
    stored_ids = {record.id for pool in pools for record in pool.records}
    return Results(cells, unread, runs.gaps(stored_ids), has_every_selected_cell=runs.are_known)


def _pools_in(folders: Sequence[Path], unread: list[str]) -> list[Pool]:
    """Return the pools in these folders, or raise an error that says why there are none."""
    for folder in folders:
        if not folder.is_dir():
            raise BadInput(f"{folder}: no such results folder. `rlmatrix run` makes one.")
    unread_before = len(unread)
    if pools := store.load(*folders, unread=unread):
        return pools
    names = ", ".join(map(str, folders))
    if len(unread) > unread_before:
        raise CannotRun(f"{names}: no file of results there can be read. Restore them first.")
    raise BadInput(f"{names}: no results there. `rlmatrix run` makes some.")

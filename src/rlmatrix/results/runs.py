"""What each run selected and counted, so that a later gate can tell when something is missing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rlmatrix.model.digest import digest
from rlmatrix.model.text import plural
from rlmatrix.model.trial import now
from rlmatrix.results.cells import CellResult
from rlmatrix.system import files
from rlmatrix.system.privacy import Mask


@dataclass(frozen=True)
class RunRecord:
    """What is stored of one run, under runs/ in its results folder."""

    started: str
    is_finished: bool = False
    counted: dict[str, list[str]] = field(default_factory=dict)  # the ids of each cell's records
    shard: tuple[int, int] | None = None  # part I of N


_RECORD = TypeAdapter(RunRecord)


def begin(folder: Path, selection: str) -> Path:
    """Note that a run has begun. It replaces the last run of the same selection."""
    path = folder / "runs" / f"selection-{selection}.json"
    _write(path, RunRecord(now()))
    return path


def finish(path: Path, cells: Iterable[CellResult], shard: tuple[int, int] | None) -> None:
    """Note that the run is over, and which records it counted."""
    counted = {digest(cell.setup.cell): [record.id for record in cell.records] for cell in cells}
    _write(path, RunRecord(now(), is_finished=True, counted=counted, shard=shard))


def _write(path: Path, record: RunRecord) -> None:
    files.write_atomically(path, _RECORD.dump_json(record).decode())


class Runs:
    """The runs that wrote to some folders. Published results have none."""

    def __init__(self, folders: Sequence[Path], unread: list[str]) -> None:
        self._records: dict[Path, RunRecord] = {}
        for folder in folders:
            for path in folder.glob("runs/selection-*.json"):
                try:
                    self._records[path] = _RECORD.validate_json(path.read_bytes())
                except (OSError, ValidationError):
                    unread.append(f"{Mask().paths_in(str(path))}: it is damaged")
        self._counted: dict[str, list[str]] = {}
        for record in sorted(self._records.values(), key=lambda record: record.started):
            self._counted |= record.counted

    @property
    def are_known(self) -> bool:
        return bool(self._records)

    def gaps(self, stored_ids: set[str]) -> list[str]:
        """Describe each run that did not finish, and the counted trials that are gone."""
        gaps = [
            f"the run that began at {record.started[:16]} UTC did not finish ({path.name})"
            for path, record in self._records.items()
            if not record.is_finished
        ]
        for number, count in self._missing_shards():
            gaps.append(f"shard {number}/{count} is missing")
        counted_ids = {record_id for ids in self._counted.values() for record_id in ids}
        if gone := counted_ids - stored_ids:
            gaps.append(f"the results lack {plural(len(gone), 'trial')} that a run counted")
        return gaps

    def _missing_shards(self) -> list[tuple[int, int]]:
        present = {record.shard for record in self._records.values() if record.shard}
        expected = {(number, count) for _, count in present for number in range(1, count + 1)}
        return sorted(expected - present)

    def without_earlier_losses(self, cell: CellResult) -> CellResult:
        """Drop the records without a verdict that the cell's last run has made up for."""
        counted = self._counted.get(digest(cell.setup.cell))
        if not counted:
            return cell
        kept = [record for record in cell.records if record.has_verdict or record.id in counted]
        return replace(cell, records=kept or cell.records)

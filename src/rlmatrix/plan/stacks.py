"""Expands axes, exclude and include into stacks."""

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from rlmatrix.matrix.axes import Axes
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.stack import Stack
from rlmatrix.model.versions import is_source
from rlmatrix.plan import catalog
from rlmatrix.plan.filters import Filters
from rlmatrix.plan.locks import LockStore
from rlmatrix.system.paths import source_folder


@dataclass
class PlannedStack:
    """`wanted` names the lock. `shown` is the same, with what the lock has settled."""

    wanted: Stack
    shown: Stack
    typed: list[Stack] = field(default_factory=list)
    skipped_because: str | None = None
    twins: list["PlannedStack"] = field(default_factory=list)  # locked alike, until an upgrade

    @property
    def is_locked(self) -> bool:
        return self.shown is not self.wanted

    def looser_than(self, locked: Stack) -> Stack | None:
        """As it is wanted, if the lock settled more than tensordict. Results name no source."""
        is_as_locked = self.wanted in (locked, locked.with_(tensordict=None))
        return None if is_as_locked or self.wanted.sources else self.wanted


def planned(wanted: Stack, locks: LockStore) -> PlannedStack:
    return PlannedStack(wanted, locks.settled(wanted) or wanted)


def count(source: MatrixFile) -> int:
    return sum(math.prod(map(len, group.by_key.values())) for group in source.matrix.groups)


def expand(source: MatrixFile, locks: LockStore) -> list[PlannedStack]:
    matrix, found = source.matrix, dict[object, PlannedStack]()
    excluded = Filters(matrix.exclude, in_doubt=False)
    for group in matrix.groups:
        _require_checkouts(source, group)
        for typed in _combinations(group):
            wanted = locks.pinned(typed) or catalog.narrow(typed)
            entry = planned(wanted, locks)
            if group is matrix.axes and excluded.of_stack(entry.wanted, entry.shown):
                entry.skipped_because = "excluded in the matrix"
            else:
                entry.skipped_because = catalog.why_impossible(wanted)
            key = entry.shown.identity  # two spellings of one stack are one stack
            if key not in found or found[key].skipped_because:
                found[key] = entry
            if found[key].wanted == wanted:
                found[key].typed.append(typed)
            elif not entry.skipped_because:
                found[key].twins.append(entry)
    return list(found.values())


def _require_checkouts(source: MatrixFile, group: Axes) -> None:
    for axis in ("torchrl", "tensordict"):
        for text in getattr(group, axis):
            is_path = is_source(text) and not text.startswith("git+")
            if is_path and not os.path.exists(source_folder(text, source.folder) / ".git"):
                matrix = source.matrix
                where = (
                    ("axes",)
                    if group is matrix.axes
                    else ("include", [*map(id, matrix.include)].index(id(group)))
                )
                raise source.problem(f"{text} is not a git checkout", *where, axis)


def _combinations(group: Axes) -> Iterator[Stack]:
    axes, force = group.by_key, getattr(group, "force", False)
    for combination in itertools.product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        values["torch"], _, own_variant = values["torch"].partition("+")
        values["cuda"] = own_variant or values["cuda"]
        if values["tensordict"] == "matching":
            del values["tensordict"]
        yield Stack(values, force)

"""Expands axes, exclude and include into stacks."""

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from rlmatrix.matrix.axes import Axes, Included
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
    typed: list[Stack] = field(default_factory=list)  # the matrix's spellings of it
    skipped_because: str | None = None
    # Stacks that are wanted differently, but have the same versions until an upgrade.
    twins: list["PlannedStack"] = field(default_factory=list)

    @property
    def is_locked(self) -> bool:
        return self.shown is not self.wanted

    def looser_than(self, locked: Stack) -> Stack | None:
        """Return the stack as it is wanted, if the lock settled more than tensordict.

        Return None for one with a source, which results do not name.
        """
        is_as_locked = self.wanted in (locked, locked.with_(tensordict=None))
        return None if is_as_locked or self.wanted.sources else self.wanted


def planned(wanted: Stack, locks: LockStore) -> PlannedStack:
    """Return the stack with what its lock has settled, if it has one."""
    return PlannedStack(wanted, locks.settled(wanted) or wanted)


def count(source: MatrixFile) -> int:
    """Return how many combinations the matrix has, without expanding them."""
    total = 0
    for group in source.matrix.groups:
        total += math.prod(len(values) for values in group.by_key.values())
    return total


def expand(source: MatrixFile, locks: LockStore) -> list[PlannedStack]:
    """Return each stack of the matrix once. Those that are excluded or impossible say why."""
    matrix = source.matrix
    by_identity: dict[object, PlannedStack] = {}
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
            if key not in by_identity or by_identity[key].skipped_because:
                by_identity[key] = entry
            kept = by_identity[key]
            if kept.wanted == wanted:
                kept.typed.append(typed)
            elif not entry.skipped_because:
                kept.twins.append(entry)
    return list(by_identity.values())


def _require_checkouts(source: MatrixFile, group: Axes) -> None:
    """Raise unless each path that is given for torchrl or tensordict is a git checkout."""
    for axis in ("torchrl", "tensordict"):
        for text in getattr(group, axis):
            is_path = is_source(text) and not text.startswith("git+")
            if is_path and not os.path.exists(source_folder(text, source.folder) / ".git"):
                where = _location_of(group, source)
                raise source.problem(f"{text} is not a git checkout", *where, axis)


def _location_of(group: Axes, source: MatrixFile) -> tuple[str | int, ...]:
    for index, included in enumerate(source.matrix.include):
        if included is group:
            return ("include", index)
    return ("axes",)


def _combinations(group: Axes) -> Iterator[Stack]:
    """Yield a stack, as it is typed, for each combination of the group's values."""
    axes = group.by_key
    force = isinstance(group, Included) and group.force
    for combination in itertools.product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        torch, _, variant = values["torch"].partition("+")
        values["torch"] = torch
        if variant:
            values["cuda"] = variant
        if values["tensordict"] == "matching":
            del values["tensordict"]
        yield Stack(values, force=force)

"""Expands axes, exclude and include into stacks."""

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from rlmatrix.lock.store import LockStore
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import Axes, StackFilter
from rlmatrix.paths import source_folder
from rlmatrix.plan import catalog
from rlmatrix.stack import AXES, Stack, is_source, is_within

MAX_CELLS = 100_000


@dataclass
class PlannedStack:
    """`wanted` names the lock. `shown` is the same, with what the lock has settled."""

    wanted: Stack
    shown: Stack
    typed: list[Stack] = field(default_factory=list)
    skipped_because: str | None = None

    @property
    def is_locked(self) -> bool:
        return self.shown is not self.wanted

    def matches(self, wanted: StackFilter) -> bool:
        return all(
            any(self._has(axis, value) for value in getattr(wanted, axis))
            for axis in AXES
            if getattr(wanted, axis)
        )

    def _has(self, axis: str, value: str) -> bool:
        if axis == "torch" and "+" in value:
            torch, _, cuda = value.partition("+")
            return self._has("torch", torch) and self._has("cuda", cuda)
        if value == "source":
            return axis in self.wanted.sources
        torch_series = catalog.series("torch", self.shown.torch)
        meaning = {
            ("cuda", "pypi"): torch_series.pypi,
            ("torchrl", "matching"): torch_series.torchrl,
        }.get((axis, value))
        if (axis, value) == ("tensordict", "matching"):
            return self.wanted.tensordict is None
        return is_within(getattr(self.shown, axis), meaning or value)


def planned(wanted: Stack, locks: LockStore) -> PlannedStack:
    return PlannedStack(wanted, locks.settled(wanted) or wanted)


def expand(source: MatrixFile, locks: LockStore) -> list[PlannedStack]:
    matrix = source.matrix
    groups = [matrix.axes, *matrix.include] if matrix.axes else list(matrix.include)
    stacks = sum(math.prod(len(getattr(group, axis)) for axis in AXES) for group in groups)
    cells = stacks * max(len(matrix.drivers), 1) * len(matrix.scenarios)
    if cells > MAX_CELLS:
        cause = f"the matrix has {cells:,} cells, and the limit is {MAX_CELLS:,}"
        raise source.problem(cause, "axes" if matrix.axes else "include")

    found: dict[Stack, PlannedStack] = {}
    for group in groups:
        _require_checkouts(source, group)
        for typed in _combinations(group):
            wanted = locks.pinned(typed) or catalog.narrow(typed)
            entry = planned(wanted, locks)
            if group is matrix.axes and any(map(entry.matches, matrix.exclude)):
                entry.skipped_because = "excluded in the matrix"
            else:
                entry.skipped_because = catalog.why_impossible(wanted)
            # Two spellings of one stack are one stack.
            key = Stack(*(getattr(entry.shown, axis) for axis in AXES))
            if key not in found or found[key].skipped_because:
                found[key] = entry
            if found[key].wanted == wanted:
                found[key].typed.append(typed)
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
    for torch, cuda, torchrl, tensordict, python in itertools.product(
        *(getattr(group, axis) for axis in AXES)
    ):
        torch, _, own_variant = torch.partition("+")
        pinned = None if tensordict == "matching" else tensordict
        force = getattr(group, "force", False)
        yield Stack(torch, own_variant or cuda, torchrl, pinned, python, force)

"""Which of many filters match a cell, at about the cost of trying one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rlmatrix.matrix.axes import StackFilter
from rlmatrix.matrix.model import DriverRow, family_of
from rlmatrix.model.stack import CORE_AXES, Stack
from rlmatrix.model.versions import is_built_from_source, prefixes, will_satisfy
from rlmatrix.plan import catalog


class _PackageVersion(NamedTuple):
    """A package of a stack, with its version as the matrix gives it and as a lock has it."""

    name: str
    typed: str | None
    locked: str | None


class Filters:
    """Each answer has a bit for each filter that matches, so that `&` joins a cell's parts."""

    def __init__(self, filters: Sequence[StackFilter], *, in_doubt: bool = True) -> None:
        """Index the filters. `in_doubt` is the answer about a version that only a lock can tell."""
        self.all = (1 << len(filters)) - 1
        self._in_doubt = in_doubt
        self._having: dict[str, int] = {}  # by key: the filters that have it
        self._naming: dict[str, dict[str, int]] = {}  # by key and value: the filters that give it
        for number, stack_filter in enumerate(filters):
            bit = 1 << number
            for key, values in stack_filter.by_key.items():
                self._having[key] = self._having.get(key, 0) | bit
                naming = self._naming.setdefault(key, {})
                for value in values:
                    naming[value] = naming.get(value, 0) | bit
        self.packages = self._naming.keys() - {*CORE_AXES, "driver", "scenario"}
        self._package_answers: dict[_PackageVersion, int] = {}

    def of_names(self, key: str, names: Iterable[str]) -> int:
        """Return the filters that leave the key out, or give it one of these names."""
        matching = self.all & ~self._having.get(key, 0)
        if naming := self._naming.get(key):
            for name in names:
                matching |= naming.get(name, 0)
        return matching

    def of_stack(self, wanted: Stack, shown: Stack) -> int:
        """Return the filters that match a stack. `shown` is `wanted` itself until it is locked."""
        matching = self.all
        for axis in CORE_AXES:
            if axis in self._naming:
                matching &= self.of_names(axis, _names_on(axis, wanted, shown))
        for name in self.packages:
            locked = None if shown is wanted else shown.get(name)
            package = _PackageVersion(name, wanted.get(name), locked)
            if package not in self._package_answers:
                self._package_answers[package] = self.of_names(name, self._satisfied(package))
            matching &= self._package_answers[package]
        return matching

    def of_row(self, row: DriverRow) -> int:
        """Return the filters that match a row under `drivers`."""
        return self.of_names("driver", names_of_row(row))

    def of_scenario(self, name: str) -> int:
        """Return the filters that match a scenario, the suite of its test, or its family."""
        suite = name.partition("[test=")[0]
        return self.of_names("scenario", (name, suite, family_of(name)))

    def _satisfied(self, package: _PackageVersion) -> list[str]:
        """Return the filters' values for a package that this version of it satisfies."""
        if not package.typed:
            return []
        version = f"=={package.locked}" if package.locked else package.typed
        satisfied = []
        for value in self._naming[package.name]:
            is_satisfied = will_satisfy(version, value)
            if is_satisfied is None:
                is_satisfied = self._in_doubt
            if is_satisfied:
                satisfied.append(value)
        return satisfied


def names_of_row(row: DriverRow) -> list[str]:
    """Return every value of a filter that means this row.

    `simulated` names only the plain row, so that it can be run without its faulty variants.
    """
    if row.simulated:
        return [row.label]
    return [row.label, "real", *prefixes(row.driver)]


def _names_on(axis: str, wanted: Stack, shown: Stack) -> list[str]:
    """Return every value of a filter on this axis that means this stack."""
    names = [*prefixes(shown[axis] or ""), wanted[axis] or "matching"]
    series = catalog.series("torch", shown.torch)
    if axis == "torch":
        if shown.is_nightly:
            names.append("nightly")
        variants = _names_on("cuda", wanted, shown)
        names += [f"{name}+{variant}" for name in names for variant in variants]
    elif axis == "cuda" and shown.cuda == series.pypi:
        names.append("pypi")
    elif axis == "torchrl" and series.torchrl in names:
        names.append("matching")
    is_built = axis in ("torchrl", "tensordict") and is_built_from_source(shown[axis] or "")
    if is_built or axis in wanted.sources:
        names.append("source")
    return names

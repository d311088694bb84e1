"""Which of many filters match a cell, at about the cost of trying one."""

from collections.abc import Iterable, Sequence

from rlmatrix.matrix.axes import StackFilter
from rlmatrix.matrix.model import DriverRow, family_of
from rlmatrix.model.stack import CORE_AXES, Stack
from rlmatrix.model.versions import is_built_from_source, prefixes, will_satisfy
from rlmatrix.plan import catalog


class Filters:
    """Each answer has a bit for each filter that matches, so that `&` joins a cell's parts."""

    def __init__(self, filters: Sequence[StackFilter], in_doubt: bool = True) -> None:
        """`in_doubt` is the answer about a package whose version only a lock can tell."""
        self.all, self._in_doubt = (1 << len(filters)) - 1, in_doubt
        self._naming: dict[str, dict[str, int]] = {}  # by key and value
        self._having: dict[str, int] = {}
        for number, each in enumerate(filters):
            for key, values in each.by_key.items():
                self._having[key] = self._having.get(key, 0) | 1 << number
                naming = self._naming.setdefault(key, {})
                for value in values:
                    naming[value] = naming.get(value, 0) | 1 << number
        self.packages = self._naming.keys() - {*CORE_AXES, "driver", "scenario"}
        self._of_package: dict[tuple[str, str | None, str | None], int] = {}

    def of_names(self, key: str, names: Iterable[str]) -> int:
        """Those that leave the key out, or give it one of these names."""
        found, naming = self.all & ~self._having.get(key, 0), self._naming.get(key, {})
        for name in names if naming else ():
            found |= naming.get(name, 0)
        return found

    def of_stack(self, wanted: Stack, shown: Stack) -> int:
        found = self.all
        for axis in CORE_AXES:
            if axis in self._naming:
                found &= self.of_names(axis, _names_on(axis, wanted, shown))
        for name in self.packages:
            typed = wanted.get(name)
            locked = None if shown is wanted else shown.get(name)
            if (key := (name, typed, locked)) not in self._of_package:
                self._of_package[key] = self.of_names(name, self._satisfied(*key))
            found &= self._of_package[key]
        return found

    def of_row(self, row: DriverRow) -> int:
        return self.of_names("driver", names_of_row(row))

    def of_scenario(self, name: str) -> int:
        return self.of_names("scenario", (name, name.partition("[test=")[0], family_of(name)))

    def _satisfied(self, package: str, typed: str | None, locked: str | None) -> list[str]:
        if not typed:
            return []
        answers = {
            each: will_satisfy(f"=={locked}" if locked else typed, each)
            for each in self._naming[package]
        }
        return [each for each, yes in answers.items() if (self._in_doubt if yes is None else yes)]


def names_of_row(row: DriverRow) -> list[str]:
    """`simulated` names the plain row, so that it can be run without its faulty variants."""
    return [row.label, *([] if row.simulated else ["real", *prefixes(row.driver)])]


def _names_on(axis: str, wanted: Stack, shown: Stack) -> list[str]:
    """Every value of a filter that means this stack."""
    names = [*prefixes(shown[axis] or ""), wanted[axis] or "matching"]
    series = catalog.series("torch", shown.torch)
    if axis == "torch":
        names += ["nightly"] * shown.is_nightly
        names += [f"{name}+{cuda}" for name in names for cuda in _names_on("cuda", wanted, shown)]
    elif axis == "cuda" and shown.cuda == series.pypi:
        names.append("pypi")
    elif axis == "torchrl" and series.torchrl in names:
        names.append("matching")
    is_built = axis in ("torchrl", "tensordict") and is_built_from_source(shown[axis] or "")
    return [*names, "source"] if is_built or axis in wanted.sources else names

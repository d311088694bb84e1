"""A stack: a value for each axis."""

import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rlmatrix.model.versions import is_built_from_source, is_source, minor, natural_key

# Every stack has these. Any other package can be an axis too.
CORE_AXES = ("torch", "cuda", "torchrl", "tensordict", "python")
CORE_PACKAGES = ("torchrl", "tensordict", "torch")
_TITLES = {"cuda": "CUDA", "python": "Python"}
_core_of = operator.itemgetter(*CORE_AXES)


class Stack(Mapping[str, str | None]):
    """A mapping from each axis to its value.

    Until it is locked, a value may still be `pypi`, `matching`, a specifier or None.
    """

    __slots__ = ("_values", "force", "identity", "packages")

    def __init__(self, values: Mapping[str, str | None], *, force: bool = False) -> None:
        self._values = {axis: values.get(axis) for axis in CORE_AXES}
        core = tuple(self._values.values())
        other_axes = sorted(values.keys() - CORE_AXES)
        self.packages = {name: values[name] or "" for name in other_axes}
        self._values.update(self.packages)
        self.force = force
        # Without `force`, which says how the versions were reached and not which they are.
        self.identity = (*core, *self.packages.items())

    @classmethod
    def of(cls, *core: str | None) -> "Stack":
        """Return the stack with these values, in the order of CORE_AXES."""
        return cls(dict(zip(CORE_AXES, core, strict=True)))

    @classmethod
    def from_json(cls, stored: Any) -> "Stack":
        """Return the stack that `as_json` stored, or raise ValueError."""
        try:
            packages = tuple(stored.get("packages", {}).items())
            return _shared_stack(_core_of(stored), packages, force=bool(stored.get("force")))
        except (AttributeError, KeyError, TypeError):
            raise ValueError("not a stack") from None

    def as_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {axis: self[axis] for axis in CORE_AXES}
        if self.packages:
            stored["packages"] = self.packages
        return stored

    def __getitem__(self, axis: str) -> str | None:
        return self._values[axis]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stack):
            return NotImplemented
        return (self.identity, self.force) == (other.identity, other.force)

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        return f"Stack({self._values}, force={self.force})"

    def __str__(self) -> str:
        words = [f"torch {self.torch}+{self.cuda}", f"torchrl {self.torchrl}"]
        if not self.has_usual_tensordict:
            words.append(f"tensordict {self.tensordict}")
        words.append(f"py{self.python}")
        words += [f"{name} {version}" for name, version in self.packages.items()]
        return " ".join(words)

    def with_(self, **values: str | None) -> "Stack":
        """Return this stack with other values for some axes."""
        is_unchanged = values.items() <= self._values.items()
        if is_unchanged:
            return self
        return Stack({**self._values, **values}, force=self.force)

    def forced(self, *, force: bool = True) -> "Stack":
        """Return this stack with `force` set or cleared."""
        return Stack(self._values, force=force)

    @property
    def torch(self) -> str:
        return self._values["torch"] or ""

    @property
    def cuda(self) -> str:
        return self._values["cuda"] or ""

    @property
    def torchrl(self) -> str:
        return self._values["torchrl"] or ""

    @property
    def tensordict(self) -> str | None:
        return self._values["tensordict"]

    @property
    def python(self) -> str:
        return self._values["python"] or ""

    @property
    def has_cuda(self) -> bool:
        return self.cuda != "cpu"

    @property
    def is_nightly(self) -> bool:
        return self.torch == "nightly" or ".dev" in self.torch

    @property
    def has_usual_tensordict(self) -> bool:
        """Whether tensordict is left open, or is a release with torchrl's minor version."""
        given = self.tensordict
        return not given or (minor(given) == minor(self.torchrl) and "+" not in given)

    @property
    def sources(self) -> dict[str, str]:
        """The packages that are given as a path or a git URL."""
        given = {"torchrl": self.torchrl, "tensordict": self.tensordict or ""}
        return {name: text for name, text in given.items() if is_source(text)}

    @property
    def is_patched(self) -> bool:
        """Whether torchrl or tensordict was built from source."""
        return is_built_from_source(self.torchrl) or is_built_from_source(self.tensordict or "")

    def sort_key(self) -> list[list[tuple[int, str]]]:
        core = [natural_key(self[axis] or "") for axis in CORE_AXES]
        packages = [natural_key(f"{name} {version}") for name, version in self.packages.items()]
        return core + packages


@functools.cache
def _shared_stack(
    core: tuple[Any, ...], packages: tuple[tuple[str, Any], ...], *, force: bool
) -> Stack:
    """Return one object for all equal stacks, since every trial's file repeats its stack."""
    values = dict(packages)
    values.update(zip(CORE_AXES, core, strict=True))
    if not all(value is None or isinstance(value, str) for value in values.values()):
        raise TypeError
    return Stack(values, force=force)


def axes_of(stacks: Iterable[Stack]) -> list[str]:
    """Return the axes that any of these stacks has, in the order of a table's columns."""
    packages = {name for stack in stacks for name in stack.packages}
    return [*CORE_AXES, *sorted(packages)]


def values_of(stacks: Iterable[Stack], axis: str) -> set[str]:
    """Return the values that these stacks have on an axis, as they are shown."""
    return {stack.get(axis, "unpinned") or "?" for stack in stacks}


def axes_between(one: Sequence[Stack], other: Sequence[Stack]) -> list[str]:
    """Return the axes on which the two sides share no value."""
    axes = axes_of([*one, *other])
    return [axis for axis in axes if not values_of(one, axis) & values_of(other, axis)]


def title_of(axis: str) -> str:
    return _TITLES.get(axis, axis)

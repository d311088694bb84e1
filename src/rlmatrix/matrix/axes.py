"""The keys of matrix.yaml that name stacks: those that make them, and those that select them."""

import functools
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import Field, ValidationInfo, field_validator, model_validator

from rlmatrix.matrix import values as v
from rlmatrix.matrix.section import Section, problem, refuse_unknown_keys


class _ByAxis(Section):
    packages: dict[v.PackageName, v.PackageVersions] = {}

    @field_validator("packages", mode="before")
    @classmethod
    def _each_package_once(cls, given: Any) -> Any:
        seen: dict[str, str] = {}
        for key in given if isinstance(given, dict) else ():
            if (first := seen.setdefault(canonicalize_name(key), key)) != key:
                raise problem(f"{first[:80]!r} names the same package", key)
        return given

    @property
    def by_key(self) -> dict[str, list[str]]:
        """The values of each key that has any. Packages are keys like the others."""
        lists = {key: each for key, each in self if each and isinstance(each, list)}
        return {**lists, **self.packages}


class Axes(_ByAxis):
    torch: v.Many[v.Torch] = Field(min_length=1)
    cuda: v.Many[v.Cuda] = Field(["pypi"], min_length=1)
    torchrl: v.Many[v.Torchrl] = Field(["matching"], min_length=1)
    tensordict: v.Many[v.Torchrl] = Field(["matching"], min_length=1)
    python: v.Many[v.Python] = Field(["3.11"], min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _no_package_beside_them(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown_keys(
                given, [*cls.model_fields], " (another package goes under `packages`)"
            )
        return given


class Included(Axes):
    force: bool = False

    @model_validator(mode="after")
    def _one_variant(self) -> "Included":
        for torch in self.torch if "cuda" in self.model_fields_set else ():
            if "+" in torch and torch.partition("+")[2] not in self.cuda:
                raise problem(f"torch {torch} contradicts cuda {', '.join(self.cuda)}", "cuda")
        return self


class StackFilter(_ByAxis):
    """The context of its validation lists the packages that are axes."""

    torch: v.Many[v.Torch] = []
    cuda: v.Many[v.Cuda] = []
    torchrl: v.Many[v.TorchrlFilter] = []
    tensordict: v.Many[v.TorchrlFilter] = []
    python: v.Many[v.Python] = []

    @model_validator(mode="before")
    @classmethod
    def _packages_as_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("packages") or {}, dict):
            return given
        known, nested = info.context or [], given.get("packages") or {}
        own = {key: each for key, each in given.items() if canonicalize_name(key) not in known}
        refuse_unknown_keys(own, [*cls.model_fields, *known])
        refuse_unknown_keys(map(canonicalize_name, nested), known)
        beside = {key: each for key, each in given.items() if key not in own}
        if twice := sorted(nested.keys() & beside.keys()):
            raise problem("it is under `packages` too", twice[0])
        return {**own, "packages": {**nested, **beside}}

    @model_validator(mode="after")
    def _not_empty(self) -> "StackFilter":
        if not self.by_key:
            raise problem("an empty entry would match every stack; name an axis")
        return self


class Filter(StackFilter):
    driver: v.Many[v.Name] = []
    scenario: v.Many[v.ScenarioName] = []


def packages_named_in(tree: Any) -> list[str]:
    """Of a file that is not yet checked, and so may have any shape."""

    def under(key: str, parent: Any) -> Any:
        return parent.get(key) if isinstance(parent, dict) else None

    groups = [under("axes", tree), *v.as_list(under("include", tree))]
    mappings = map(functools.partial(under, "packages"), groups)
    return [canonicalize_name(name) for each in mappings if isinstance(each, dict) for name in each]

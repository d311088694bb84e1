"""The keys of matrix.yaml that name stacks: those that make them, and those that select them."""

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
        if not isinstance(given, dict):
            return given
        first_spellings: dict[str, str] = {}
        for key in given:
            first = first_spellings.setdefault(canonicalize_name(key), key)
            if first != key:
                raise problem(f"{first[:80]!r} names the same package", key)
        return given

    @property
    def by_key(self) -> dict[str, list[str]]:
        """The values of each key that has any. Packages are keys like the others."""
        lists = {key: values for key, values in self if values and isinstance(values, list)}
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
        if "cuda" not in self.model_fields_set:
            return self
        for torch in self.torch:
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
        """Move each key that names a package under `packages`."""
        if not isinstance(given, dict):
            return given
        nested = given.get("packages") or {}
        if not isinstance(nested, dict):
            return given
        known_packages = info.context or []
        package_keys = {}
        other_keys = {}
        for key, values in given.items():
            if canonicalize_name(key) in known_packages:
                package_keys[key] = values
            else:
                other_keys[key] = values
        refuse_unknown_keys(other_keys, [*cls.model_fields, *known_packages])
        refuse_unknown_keys(map(canonicalize_name, nested), known_packages)
        given_twice = nested.keys() & package_keys.keys()
        if given_twice:
            raise problem("it is under `packages` too", min(given_twice))
        return {**other_keys, "packages": {**nested, **package_keys}}

    @model_validator(mode="after")
    def _not_empty(self) -> "StackFilter":
        if not self.by_key:
            raise problem("an empty entry would match every stack; name an axis")
        return self


class Filter(StackFilter):
    driver: v.Many[v.Name] = []
    scenario: v.Many[v.ScenarioName] = []


def packages_named_in(tree: Any) -> list[str]:
    """Return the packages that are axes in a tree, which is unchecked and may have any shape."""
    if not isinstance(tree, dict):
        return []
    names: list[str] = []
    for group in [tree.get("axes"), *v.as_list(tree.get("include"))]:
        if isinstance(group, dict) and isinstance(group.get("packages"), dict):
            names += [canonicalize_name(name) for name in group["packages"]]
    return names

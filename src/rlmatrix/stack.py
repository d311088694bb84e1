"""The versions that make up a stack."""

import re
from dataclasses import dataclass

AXES = ("torch", "cuda", "torchrl", "tensordict", "python")
PACKAGES = ("torchrl", "tensordict", "torch")


@dataclass(frozen=True)
class Stack:
    """Until it is locked, a field may still be `pypi`, `matching` or a minor version."""

    torch: str
    cuda: str
    torchrl: str
    tensordict: str | None
    python: str
    force: bool = False

    def __str__(self) -> str:
        usual = not self.tensordict or (
            minor(self.tensordict) == minor(self.torchrl) and "+" not in self.tensordict
        )
        tensordict = "" if usual else f" tensordict {self.tensordict}"
        return f"torch {self.torch}+{self.cuda} torchrl {self.torchrl}{tensordict} py{self.python}"

    @property
    def sources(self) -> dict[str, str]:
        """The packages that are given as a path or a git URL."""
        given = {"torchrl": self.torchrl, "tensordict": self.tensordict or ""}
        return {name: text for name, text in given.items() if is_source(text)}

    @property
    def is_patched(self) -> bool:
        """Whether torchrl or tensordict was built from source."""
        return "+g" in f"{self.torchrl} {self.tensordict}"

    def as_json(self) -> dict[str, str | None]:
        return {axis: getattr(self, axis) for axis in AXES}

    def sort_key(self) -> list[list[tuple[int, str]]]:
        return [natural(getattr(self, axis) or "") for axis in AXES]


def is_source(version: str) -> bool:
    return "/" in version or version.startswith((".", "~"))


def minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def is_within(version: str | None, wanted: str) -> bool:
    """2.4.1 is within 2.4, and 550.90.07 within 550; 3.10 is not within 3.1."""
    return version is not None and (version == wanted or version.startswith(f"{wanted}."))


def natural(text: str) -> list[tuple[int, str]]:
    """Sorts 2.10 after 2.9."""
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"(\d+)|(\D+)", text)]

"""A lock: a requirements file with hashes and sizes, and no address of any index."""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from rlmatrix.model.digest import digest
from rlmatrix.model.stack import Stack
from rlmatrix.model.versions import is_built_from_source

# A nightly torch needs a build of one of these that only its own index has.
TRITONS = ("triton", "pytorch-triton")
_HEADER = "# rlmatrix lock, format 1: "
_PIN = re.compile(
    r"(?P<name>[a-z0-9][a-z0-9-]*)==(?P<version>[\w.+!]+)"
    r"(?P<hashes>(?: --hash=sha256:[0-9a-f]{64})+)  # (?P<size>\d+) bytes"
)


@dataclass(frozen=True)
class Pin:
    """One package of a lock, at an exact version."""

    name: str
    version: str
    hashes: tuple[str, ...]
    size: int
    # Added by a scenario's `requires`, and no part of the stack itself.
    extra: bool = False
    # Where a scenario's `requires` gave no name on the index.
    origin: Literal["wheel", "folder"] | None = None

    @property
    def requirement(self) -> str:
        hashes = "".join(f" --hash=sha256:{sha256}" for sha256 in self.hashes)
        return f"{self.name}=={self.version}{hashes}"

    @property
    def is_from_source(self) -> bool:
        is_patched = self.name in ("torchrl", "tensordict") and is_built_from_source(self.version)
        return is_patched or self.origin == "folder"

    @property
    def is_in_cache(self) -> bool:
        return self.is_from_source or self.origin == "wheel"

    @property
    def needs_torch_index(self) -> bool:
        return self.name in ("torch", *TRITONS) and "+" in self.version


@dataclass(frozen=True)
class Lock:
    """A stack with every package pinned."""

    stack: Stack
    pins: tuple[Pin, ...]
    # What it stands on in one store. All locks of a folder share these, so they are stored apart.
    python_build: str | None = None
    base: str | None = None
    installed: str | None = None  # in place of pins: a digest of what an interpreter has
    revisions: tuple[tuple[str, str], ...] = ()  # a digest of each URL, and its commit or its hash
    carries_sources: bool = True

    @property
    def carried(self) -> tuple[Pin, ...]:
        """The pins that travel with each trial, so that an edit to a source builds no stack."""
        if not self.carries_sources:
            return ()
        return tuple(pin for pin in self.pins if pin.is_from_source)

    @functools.cached_property
    def stored(self) -> "Lock":
        """The lock without its carried pins, which is what a store builds."""
        carried = self.carried
        if not carried:
            return self
        source_axes = {pin.name: "source" for pin in carried if not pin.extra}
        pins = tuple(pin for pin in self.pins if pin not in carried)
        return replace(self, stack=self.stack.with_(**source_axes), pins=pins)

    @functools.cached_property
    def digest(self) -> str:
        return self.installed or digest(self.stack.python, requirements(self.pins))

    def to_text(self) -> str:
        """Return the text of the lock's file, which `parse_lock` reads."""
        header: dict[str, object] = {
            "stack": {**self.stack.as_json(), "force": self.stack.force},
            "extras": [pin.name for pin in self.pins if pin.extra],
        }
        if self.revisions:
            header["revisions"] = dict(self.revisions)
        lines = [_HEADER + json.dumps(header)]
        lines += [f"{pin.requirement}  # {pin.size} bytes" for pin in self.pins]
        lines.append(f"# {len(self.pins)} packages")
        return "\n".join(lines) + "\n"


def requirements(pins: Iterable[Pin]) -> str:
    """Return the text of a requirements file for these pins."""
    return "".join(f"{pin.requirement}\n" for pin in pins)


def parse_lock(text: str) -> Lock:
    """Return the lock that `Lock.to_text` wrote.

    Raise ValueError, with the line's number, for anything that it would not write.
    """
    header, *lines = text.strip().splitlines() or [""]
    try:
        facts = json.loads(header.removeprefix(_HEADER))
        stack = Stack.from_json(facts["stack"])
        extras = facts["extras"]
        revisions = dict(facts.get("revisions", {}))
        words = (*stack, *stack.values(), *revisions.values())
        if not all(re.fullmatch(r"\w[\w.+!-]*", str(word)) for word in words):
            raise ValueError
    except (ValueError, TypeError, KeyError):
        raise ValueError("1: not the header of a lock that this rlmatrix can read") from None
    pins = []
    for number, line in enumerate(lines[:-1], start=2):
        match = _PIN.fullmatch(line)
        if not match:
            raise ValueError(f"{number}: not a pinned package")
        name = match["name"]
        hashes = tuple(match["hashes"].split(" --hash=sha256:")[1:])
        pins.append(Pin(name, match["version"], hashes, int(match["size"]), extra=name in extras))
    if lines[-1:] != [f"# {len(pins)} packages"]:
        raise ValueError(f"{len(lines) + 1}: packages are missing or were added by hand")
    return Lock(stack, tuple(pins), revisions=tuple(revisions.items()))

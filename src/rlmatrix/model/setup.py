"""What a trial was measured with, and so which trials may be counted together."""

import functools
import json
import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from rlmatrix.model.stack import Stack

# The fields that `Setup.differences` compares, each with its name for the user.
_COMPARED = {
    "lock": "lock",
    "code": "workload's code",
    "trial_settings": "settings",
    "driver_version": "driver",
    "gpu": "GPU model",
    "engine": "engine",
}
_COMPARED_IF_KNOWN = {"python_build": "Python build", "base": "base image"}


def _serialize_stack(stack: Stack) -> Any:
    stored = stack.as_json()
    if stack.force:
        stored["force"] = True
    return stored


_StoredStack = Annotated[Stack, PlainValidator(Stack.from_json), PlainSerializer(_serialize_stack)]


@dataclass(frozen=True)
class Mode:
    """How trials depart from the ordinary. Each mode has cells of its own."""

    debug: bool = False
    trace: bool = True
    variation: str | None = None
    seed: int | None = None

    def __str__(self) -> str:
        words = []
        if self.debug:
            words.append("debug")
        if not self.trace:
            words.append("untraced")
        if self.variation:
            words.append(f"vary {self.variation}")
        if self.seed is not None:
            words.append(f"seed {self.seed}")
        return " ".join(words)

    @classmethod
    def parse(cls, text: str) -> "Mode":
        """Return the mode that `str` gives this text for."""
        variation = re.search(r"vary (\S+)", text)
        seed = re.search(r"seed (\d+)", text)
        return cls(
            debug="debug" in text.split(),
            trace="untraced" not in text.split(),
            variation=variation[1] if variation else None,
            seed=int(seed[1]) if seed else None,
        )


class Device(NamedTuple):
    """The driver, the GPU and the platform that a trial runs on."""

    driver: str
    driver_version: str | None
    simulated: bool
    gpu: str | None
    platform: str | None


class CellKey(NamedTuple):
    """A cell's place in the table, which shows one of its pools and calls the others stale."""

    stack: Hashable
    work: str
    device: Device
    engine: str | None
    mode: str


class PoolKey(NamedTuple):
    """What two trials must share to be counted together."""

    cell: CellKey
    lock: str | None
    code: str | None
    settings: str  # as JSON
    python_build: str | None
    base: str | None


class SkipKey(NamedTuple):
    """The cell that a skip record is about. What was not yet known of that cell is None."""

    stack: Hashable
    work: str
    row: str
    gpu: str | None
    mode: str | None


@dataclass(frozen=True)
class Setup:
    """What a trial was measured with, which is stored with it.

    Its keys, `cell`, `pool` and `skip_key`, are the only rules of what counts together.
    """

    stack: _StoredStack
    scenario: str
    row: str  # in matrix.yaml
    driver: str  # the row's name, or else the version
    simulated: bool
    driver_version: str | None = None
    gpu: str | None = None
    platform: str | None = None
    engine: str | None = None
    mode: str = ""
    lock: str | None = None
    code: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    python_build: str | None = None
    base: str | None = None  # an image's bottom layer
    # The rest says how the cell was asked for, and is in no key.
    expect: str | None = None
    asked_by: tuple[str, ...] = ()  # the arguments of `run` that name the matrix and the scenario
    asked_as: _StoredStack | None = None  # the stack before its lock, where that was looser
    remote: bool = False  # whether the row names a host
    uses: str | None = None  # the built-in, where the scenario has a name of its own

    @functools.cached_property
    def cell(self) -> CellKey:
        return CellKey(self.stack.identity, self.work, self.device, self.engine, self.mode)

    @property
    def script(self) -> str | None:
        """The path that was given, where the scenario is a script on the command line."""
        if not self.asked_by or "--scenario" in self.asked_by:
            return None
        return self.asked_by[-1]

    @functools.cached_property
    def work(self) -> str:
        """The scenario's name, after its script's folder: two folders may each have a train.py."""
        return os.path.join(os.path.dirname(self.script or ""), self.scenario)

    @property
    def device(self) -> Device:
        return Device(self.driver, self.driver_version, self.simulated, self.gpu, self.platform)

    @property
    def trial_settings(self) -> dict[str, Any]:
        """The settings that bear on a trial. `known_bugs` only chooses which trials run."""
        return {name: value for name, value in self.settings.items() if name != "known_bugs"}

    @functools.cached_property
    def pool(self) -> PoolKey:
        settings = json.dumps(self.trial_settings, sort_keys=True)
        return PoolKey(self.cell, self.lock, self.code, settings, self.python_build, self.base)

    @property
    def has_replaced_kernels(self) -> bool:
        """Whether a host had the harness replace torch's kernels, which marks the GPU's name."""
        return (self.gpu or "").endswith(" (kernels replaced)")

    @property
    def is_narrowed(self) -> bool:
        """Whether only one case of `stress`, a user's env or one test of a suite was run."""
        return any(self.settings.get(name) for name in ("case", "users_env", "test"))

    @property
    def skip_key(self) -> SkipKey:
        """The cell that a skip record with this setup is about."""
        mode = self.mode if self.engine else None
        return SkipKey(self.stack.identity, self.work, self.row, self.gpu, mode)

    def skips_replaced(self) -> list[SkipKey]:
        """Return the key of each skip record that a record with this setup takes the place of.

        A cell may have been skipped before its stack was locked or its host was reached, so these
        include vaguer keys than its own.
        """
        stacks = [self.stack, self.stack.with_(tensordict=None), self.asked_as or self.stack]
        works_and_modes = [(self.work, self.mode), (self.work, None), (self.scenario, None)]
        return [
            SkipKey(stack.identity, work, self.row, gpu, mode)
            for stack in stacks
            for work, mode in works_and_modes
            for gpu in (self.gpu, None)
        ]

    def differences(self, other: "Setup") -> list[str]:
        """Return the name of each thing in which the two setups differ."""
        compared = dict(_COMPARED)
        for name, title in _COMPARED_IF_KNOWN.items():
            if getattr(self, name) and getattr(other, name):
                compared[name] = title
        titles = []
        if self.stack.identity != other.stack.identity:
            titles.append("stack")
        for name, title in compared.items():
            if getattr(self, name) != getattr(other, name):
                titles.append(title)
        return titles

"""What every host is made of."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rlmatrix.hosts.capacity import Capacity
from rlmatrix.model.evidence import Evidence, HostFacts
from rlmatrix.model.lock import Lock
from rlmatrix.model.request import Request


class Stored(NamedTuple):
    """A stack that a store has."""

    handle: str
    # Estimated bytes of each part, under keys that are equal where stacks share the part.
    parts: dict[str, int]


class Store(ABC):
    """Builds stacks and keeps them. Its other methods take a lock from `with_foundation`."""

    copies_of_a_layer = 0  # that it keeps outside the cache

    @abstractmethod
    def with_foundation(self, lock: Lock) -> Lock:
        """Return the lock with the Python build and the base that it has in this store."""

    @abstractmethod
    def handle(self, lock: Lock) -> str:
        """Return the name that the launcher knows the stack by."""

    @abstractmethod
    def has(self, lock: Lock) -> bool:
        """Return whether the stack is built."""

    @abstractmethod
    def build(self, lock: Lock) -> None:
        """Build the stack. Raises Unavailable unless the result is what the lock describes."""

    @abstractmethod
    def extension_error(self, lock: Lock) -> str | None:
        """Return why TorchRL's compiled extension does not load in a built stack, or None."""

    def prepare(self, lock: Lock) -> None:  # noqa: B027
        """Do what can be done of `build` beforehand, which may be beside another stack's build."""

    def bare(self) -> str:
        """Return the handle of a Python and nothing else, which is all that a probe needs."""
        return sys.executable

    def installed(self) -> Lock | None:
        """Return the one stack of a store that builds none, and None for any other store."""
        return None

    def parts(self, lock: Lock) -> dict[str, int]:
        """Return the stack's `Stored.parts`, whether or not it is built."""
        return {}

    def space_to_build(self, lock: Lock) -> int:
        """Estimate the bytes that building the stack takes, given what the store has."""
        return 0

    def space_on_another_disk(self, lock: Lock) -> int:
        """Return the part of `space_to_build` that is known not to come from the cache's disk."""
        return 0

    def space_outside_cache(self) -> tuple[int, int | None]:
        """Return the bytes that the store uses there, and those that are free if that is known."""
        return 0, None

    def stored(self) -> list[Stored]:
        """Return the stacks that belong to this cache, and so may be removed."""
        return []

    def remove(self, handle: str) -> None:
        raise NotImplementedError


class Launcher(ABC):
    """Turns a request into evidence."""

    attaches_by: str | None = None  # how its trials get a GPU, where there are several ways

    @abstractmethod
    def run(self, handle: str, request: Request) -> Evidence:
        """Run one trial in the stack that `handle` names. Raises Unavailable without evidence."""

    @abstractmethod
    def open_shell(self, handle: str, request: Request) -> None:
        """Open a shell on the user's terminal, where the trial would run."""

    @abstractmethod
    def find_gpus(
        self, bare: Callable[[], str], *, required: bool, driver: str | None = None
    ) -> HostFacts | None:
        """Return the real GPUs as a trial would see them, or None if there are none.

        `bare` is `Store.bare`. A host that has a choice looks at a node with that `driver`.
        Raises if the GPUs cannot be reached, or if there are none and one is `required`.
        """

    def free_kept(self, *, dry_run: bool) -> list[str]:
        """Remove what `Request.keep_as` has left outside the cache, and return its names."""
        return []


@dataclass(eq=False)
class Host:
    """A place that runs trials."""

    engine: str
    store: Store
    launcher: Launcher
    capacity: Capacity
    platform: str = "linux"
    url: str | None = None  # None for this machine

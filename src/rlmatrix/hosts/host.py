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
    handle: str
    # Estimated bytes of each part, under keys that are equal where stacks share the part.
    parts: dict[str, int]


class Store(ABC):
    """Builds stacks and keeps them. Its other methods take a lock as `ground` returned it."""

    copies_of_a_layer = 0  # that it keeps outside the cache

    @abstractmethod
    def ground(self, lock: Lock) -> Lock:
        """With the Python build and the base that it has in this store."""

    @abstractmethod
    def handle(self, lock: Lock) -> str:
        """What the launcher knows the stack by."""

    @abstractmethod
    def has(self, lock: Lock) -> bool: ...

    @abstractmethod
    def build(self, lock: Lock) -> None:
        """Raises Unavailable unless the result is the stack that the lock describes."""

    @abstractmethod
    def extension_error(self, lock: Lock) -> str | None:
        """Why TorchRL's compiled extension does not load in a stack that is built."""

    def prepare(self, lock: Lock) -> None:  # noqa: B027
        """Does what it can of `build` beforehand, which may be beside another stack's build."""

    def bare(self) -> str:
        """The handle of a Python and nothing else, which is all that a probe needs."""
        return sys.executable

    def installed(self) -> Lock | None:
        """The one stack of a store that builds none."""
        return None

    def parts(self, lock: Lock) -> dict[str, int]:
        return {}

    def space_to_build(self, lock: Lock) -> int:
        return 0

    def space_on_another_disk(self, lock: Lock) -> int:
        """The part of `space_to_build` that is known not to come from the cache's file system."""
        return 0

    def space_outside_cache(self) -> tuple[int, int | None]:
        """The bytes that it uses there, and those that are free if that is known."""
        return 0, None

    def stored(self) -> list[Stored]:
        return []

    def remove(self, handle: str) -> None:
        raise NotImplementedError


class Launcher(ABC):
    """Turns a request into evidence."""

    attaches_by: str | None = None  # how its trials get a GPU, where there are several ways

    @abstractmethod
    def run(self, handle: str, request: Request) -> Evidence: ...

    @abstractmethod
    def open_shell(self, handle: str, request: Request) -> None:
        """Where the trial would run, on the user's terminal."""

    @abstractmethod
    def find_gpus(
        self, bare: Callable[[], str], required: bool, driver: str | None = None
    ) -> HostFacts | None:
        """The real GPUs as a trial would see them, on a node with that driver if it has a choice.
        None if there are none and none is required; an error if they cannot be reached."""

    def free_kept(self, dry_run: bool) -> list[str]:
        """The names of what `Request.keep_as` has left outside the cache."""
        return []


@dataclass(eq=False)
class Host:
    engine: str
    store: Store
    launcher: Launcher
    capacity: Capacity
    platform: str = "linux"
    url: str | None = None  # None for this machine

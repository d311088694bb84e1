"""What every engine does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from rlmatrix.lock.lockfile import Lock
from rlmatrix.trial.evidence import Evidence, Host
from rlmatrix.trial.request import Request


@dataclass(frozen=True)
class Stored:
    """A stack that an engine keeps for rlmatrix, and may give up."""

    handle: str
    # Estimated bytes of each part, under keys that are equal where stacks share the part.
    parts: dict[str, int]


class Engine(ABC):
    name: str
    platform: str

    @abstractmethod
    def handle(self, lock: Lock) -> str:
        """What `run` knows the stack by."""

    @abstractmethod
    def has(self, lock: Lock) -> bool: ...

    @abstractmethod
    def build(self, lock: Lock) -> None:
        """Raises Unavailable unless the result is the stack that the lock describes."""

    @abstractmethod
    def run(self, handle: str, request: Request) -> Evidence: ...

    @abstractmethod
    def find_gpus(self, required: bool) -> Host | None:
        """The real GPUs as a trial would see them. Raises CannotRun if there are some that it
        cannot reach; returns None if there are none and none is required."""

    def close(self) -> None:  # noqa: B027  (most engines hold nothing)
        """Ends whatever is still running."""

    def parts(self, lock: Lock) -> dict[str, int]:
        return {}

    def space_to_build(self, lock: Lock) -> int:
        return 0

    def stored(self) -> list[Stored]:
        return []

    def remove(self, handle: str) -> None:
        raise NotImplementedError

    def bytes_outside_cache(self) -> int:
        return 0

    def storage_folder(self) -> Path | None:
        """Where those bytes are, if that is on this machine."""
        return None

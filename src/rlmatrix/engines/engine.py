"""What every engine does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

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
    host: str | None = None  # its URL in the matrix, unless it is this machine's
    max_trials: int | None = None  # set by a cluster, which places trials itself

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

    def find_node(self, driver: str) -> Host:
        """For a cluster: what a trial sees on a node with this driver."""
        raise NotImplementedError

    def size(self) -> tuple[int, int] | None:
        """The cores and memory of a remote host."""
        return None

    @abstractmethod
    def open_shell(self, handle: str, request: Request) -> None:
        """Where the trial would run, on the user's terminal."""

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

    def free_bytes(self) -> int | None:
        """On the disk that holds those, if it is known."""
        return None

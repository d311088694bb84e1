"""A cell's trials as the pipeline sees them, whatever the kind of its workload."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.host import Host
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.trial import Trial
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run


@dataclass(frozen=True)
class Built:
    """A stack that is ready on its host."""

    handle: str
    extension_error: str | None


@dataclass(frozen=True)
class Filed:
    """What came of one piece of work."""

    trials: list[Trial] = field(default_factory=list)
    error: Unavailable | None = None  # why the cell can get no more


@dataclass(frozen=True)
class Work:
    """One container's worth of a cell's trials."""

    carry_out: Callable[[Built, Sequence[str]], Filed]  # given the GPUs that it may use
    need: Need
    trials: int = 1
    followers: Sequence["Work"] = ()  # which wait for this one


class Series(ABC):
    """Divides the trials that a cell lacks into pieces of work, each of which files its own."""

    weight = 1  # how many of its trials count as one in the rounds of a budget

    def __init__(self, run: Run, host: Host, cell: Cell, goal: int, *, top_up: bool) -> None:
        self.cell = cell
        self._run = run
        self._host = host
        self.goal = goal
        self._have = len(run.recorder.result(cell.setup).trials) if top_up else 0

    def missing(self, level: int | None = None) -> int:
        """Return how many trials it lacks, in all or for this round of a budget."""
        goal = min(level * self.weight, self.goal) if level else self.goal
        return max(0, goal - self._have)

    def give_up(self) -> None:
        """Stop asking for trials, so that none is missing any more."""
        self._have = self.goal

    @abstractmethod
    def take_work(self, level: int) -> list[Work]:
        """Return the work for what it lacks, which is then no longer missing."""

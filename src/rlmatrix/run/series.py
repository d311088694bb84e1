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
    trials: list[Trial] = field(default_factory=list)
    error: Unavailable | None = None  # why the cell can get no more


Work = Callable[[Built, Sequence[str]], Filed]  # given the GPUs that it may use


class Series(ABC):
    """Divides the trials that a cell lacks into pieces of work, each of which files its own."""

    weight = 1  # how many of its trials count as one in the rounds of a budget

    def __init__(self, run: Run, host: Host, cell: Cell, goal: int, *, top_up: bool) -> None:
        self.cell, self._run, self._host, self._goal = cell, run, host, goal
        self._have = len(run.recorder.result(cell.setup).trials) if top_up else 0

    @property
    def need(self) -> Need:
        """What each piece of work needs of the host."""
        return self.cell.need

    def missing(self, level: int | None = None) -> int:
        """Return how many trials it lacks, in all or for this round of a budget."""
        goal = min(level * self.weight, self._goal) if level else self._goal
        return max(0, goal - self._have)

    def give_up(self) -> None:
        self._have = self._goal

    @abstractmethod
    def take_work(self, level: int) -> list[Work]:
        """Return the work for what it lacks, which is then no longer missing."""

"""Shares a real card's memory among the cases that run side by side."""

import contextlib
import fcntl
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from rlmatrix_harness import libcuda
from rlmatrix_harness.stress.case import Case
from rlmatrix_harness.stress.options import is_multi, settings_of
from rlmatrix_harness.stress.subjects.collector_making import CALLS_THAT_MAKE_ANOTHER

CARD_WAS_FULL = "other work left too little of the GPU for this case"
# A context on a large card, and a case's few tensors. Any process may take one by a bug.
_MEMORY_OF_A_PROCESS = 700 * 2**20
_SECONDS_BETWEEN_TRIES = 0.1


class Card(NamedTuple):
    uuid: str
    memory: int


def processes_of(case: Case) -> int:
    """Return the most processes that the case has at one time."""
    settings = settings_of(case.options)
    has_env_processes = settings.env in ("parallel", "process_pool")
    if case.subject == "env":
        return 3 if has_env_processes or settings.env == "plain" else 1
    if case.subject == "batched":  # two envs, and a server for their policy
        return 4 if settings.processes else 1
    per_env = 2 if has_env_processes else 0
    if is_multi(settings):
        per_collector = settings.workers * (1 + per_env)
    else:
        per_collector = int(settings.processes) + per_env
    makes_another = any(call in CALLS_THAT_MAKE_ANOTHER for call in case.calls)
    collectors = 2 if makes_another else 1
    return 1 + collectors * int(per_collector)


def real_cards() -> list[Card]:
    """Return the trial's cards. That initialises CUDA, so no process that forks may ask."""
    try:
        driver = libcuda.Driver()
        described = [driver.describe(device) for device in driver.devices()]
    except OSError:  # the scenario has hidden them
        return []
    return [Card(str(gpu["uuid"]), int(str(gpu["memory"]))) for gpu in described]


def places_on(cards: Sequence[Card]) -> int:
    """Return how many processes the fullest card has room for now."""
    return min((_free_memory(card) // _MEMORY_OF_A_PROCESS for card in cards), default=0)


def _free_memory(card: Card) -> int:
    with contextlib.suppress(OSError):  # without NVML, the card counts as empty
        return card.memory - (libcuda.Nvml().used_memory(card.uuid) or 0)
    return card.memory


class Room:
    """The places for processes on the real cards, which the lanes share.

    Each place is a byte of one file, which a lane locks while its case runs.
    Without real cards there are no places, and no case waits: each has its own simulated cards.
    """

    def __init__(self, path: Path, cards: Sequence[Card], places: int) -> None:
        self._path = path
        self._cards = cards
        self._places = max(places, 1)

    @contextlib.contextmanager
    def taken_for(self, case: Case) -> Iterator[None]:
        """Wait for a place for each of its processes. A case that needs more runs alone."""
        if not self._cards:
            yield
            return
        with self._path.open("a") as file:  # closing it gives the places back
            # One lane gathers at a time, or two could each wait for what the other holds.
            byte_after_the_places = self._places
            fcntl.lockf(file, fcntl.LOCK_EX, 1, byte_after_the_places)
            _gather(file, self._places, self._places_for(case))
            fcntl.lockf(file, fcntl.LOCK_UN, 1, byte_after_the_places)
            yield

    def is_taken_by_others(self, case: Case) -> bool:
        """Whether the places of a case that has just ended are not all free."""
        return bool(self._cards) and places_on(self._cards) < self._places_for(case)

    def _places_for(self, case: Case) -> int:
        return min(processes_of(case), self._places)


def _gather(file: IO[str], places: int, wanted: int) -> None:
    """Lock places as they come free, until so many are held."""
    held: set[int] = set()
    while True:
        for place in range(places):
            with contextlib.suppress(BlockingIOError, PermissionError):  # another lane has it
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
                held.add(place)
            if len(held) == wanted:
                return
        time.sleep(_SECONDS_BETWEEN_TRIES)

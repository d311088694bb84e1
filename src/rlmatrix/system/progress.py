"""Progress, on standard error: one live display on a terminal, and lines of text elsewhere."""

import contextlib
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from rlmatrix.model.text import printable
from rlmatrix.system.privacy import Mask

_LONGEST_SILENCE = 100.0  # seconds
_MOST_ACTIVITIES, _MOST_VERDICTS = 10, 6


@dataclass(eq=False)
class Activity:
    description: str
    detail: str = ""  # how far it has got
    started: float = field(default_factory=time.monotonic)

    def tell(self, detail: str) -> None:
        self.detail = detail

    @property
    def age(self) -> str:
        return _clock(time.monotonic() - self.started)


@dataclass
class Tally:
    """Of one command's trials, on all hosts."""

    deadline: float = math.inf
    planned: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    latest: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_VERDICTS))
    started: float = field(default_factory=time.monotonic)
    # The pace is taken at each verdict, since a batch of `stress` gives none for many minutes.
    seconds_a_trial: float = math.inf

    def add(self, outcomes: list[str]) -> None:
        self.outcomes.update(outcomes)
        if outcomes:
            self.seconds_a_trial = (time.monotonic() - self.started) / self.outcomes.total()

    def __str__(self) -> str:
        done = self.outcomes.total()
        end = self.started + self.seconds_a_trial * self.planned if done else math.inf
        now = time.monotonic()
        left = min(end if end > now else math.inf, self.deadline) - now
        parts = [f"{done}/{self.planned} trials", *(f"{n} {e}" for e, n in self.outcomes.items())]
        if 0 < left < math.inf:
            parts.append(f"about {math.ceil(left / 60)} min left")
        return " · ".join(parts)


_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_lock = threading.Lock()
_activities: list[Activity] = []
_tally = Tally()
_started = _last_said = time.monotonic()


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def _one_row(text: str) -> Text:
    return Text(printable(text), no_wrap=True, overflow="ellipsis")


def _display() -> Group:
    with _lock:
        running, latest, total = [*_activities], [*_tally.latest], str(_tally)
    rows = Table.grid(Column(), Column(ratio=1), Column(), padding=(0, 1), expand=True)
    for each in running[:_MOST_ACTIVITIES]:
        rows.add_row(f"{each.age:>7}", _one_row(each.description), _one_row(each.detail[:30]))
    more = len(running) - _MOST_ACTIVITIES
    below = [*[f"        and {more} more"] * (more > 0), *[total] * bool(_tally.planned)]
    return Group(*map(_one_row, latest), rows, *map(_one_row, below))


_live = Live(console=_console, get_renderable=_display, transient=True, redirect_stdout=False)


def _stamped(message: str) -> str:
    return f"[{_clock(time.monotonic() - _started):>5}] {Mask().credentials_in(printable(message))}"


def say(message: str) -> None:
    global _last_said
    _last_said = time.monotonic()
    _console.print(_stamped(message))


class Stream:
    """A trial's own output, which comes in numbered pieces and some of them twice."""

    def __init__(self, mask: Mask | None = None) -> None:
        self._shown, self._mask = 0, mask or Mask()

    def show(self, number: int, text: str) -> None:
        global _last_said
        if number > self._shown:
            hide()
            text = self._mask.credentials_in(text)
            gap = "\n[...]\n" * (number > self._shown + 1)
            _console.file.write(gap + "\r".join(map(printable, text.split("\r"))))
            _console.file.flush()
            self._shown, _last_said = number, time.monotonic()


@contextlib.contextmanager
def shown(most_seconds: float = math.inf) -> Iterator[None]:
    global _tally
    _tally, is_over = Tally(time.monotonic() + most_seconds), threading.Event()
    if not _console.is_interactive:
        threading.Thread(target=_break_silences, args=[is_over], daemon=True).start()
    try:
        with _live if _console.is_interactive else contextlib.nullcontext():
            yield
    finally:
        is_over.set()


def _break_silences(is_over: threading.Event) -> None:
    while not is_over.wait(_last_said + _LONGEST_SILENCE - time.monotonic()):
        if time.monotonic() >= _last_said + _LONGEST_SILENCE:
            with _lock:
                running, total = [*_activities], f"; {_tally}" * bool(_tally.planned)
            oldest = (f"{e.description} ({e.detail or e.age})" for e in running)
            more = f" and {len(running) - 1} more" * (len(running) > 1)
            say(f"still {next(oldest, 'working')}{more}{total}")


def hide() -> None:
    """Before another program takes the terminal."""
    _live.stop()


@contextlib.contextmanager
def activity(description: str) -> Iterator[Activity]:
    if not _live.is_started:
        say(description)
    with _lock:
        _activities.append(own := Activity(description))
    try:
        yield own
    finally:
        with _lock:
            _activities.remove(own)


def plan(trials: int) -> None:
    """So many more are to come, or fewer."""
    with _lock:
        _tally.planned += trials


def verdicts(outcomes: list[str], message: str) -> None:
    with _lock:
        _tally.add(outcomes)
        line = f"{_tally.outcomes.total()}/{_tally.planned} " * (_tally.planned > 1) + message
        _tally.latest.append(_stamped(line))
    if not _live.is_started:
        say(line)

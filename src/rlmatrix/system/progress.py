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
_MOST_ACTIVITIES = 10
_SHARE_THAT_SHOWS_THE_PACE = 0.1  # of the trials. The first few also bear a build's time
_MOST_VERDICTS = 6


@dataclass(eq=False)
class Activity:
    """A piece of work that is under way, and has a row of the display."""

    description: str
    detail: str = ""  # how far it has got
    started: float = field(default_factory=time.monotonic)

    def tell(self, detail: str) -> None:
        """Show how far the work has got."""
        self.detail = detail

    @property
    def age(self) -> str:
        return _clock(time.monotonic() - self.started)


@dataclass
class Tally:
    """The count of one command's trials, on all hosts."""

    deadline: float = math.inf
    planned: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    latest: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_VERDICTS))
    started: float = field(default_factory=time.monotonic)
    # The pace is taken at each verdict, since a batch of `stress` gives none for many minutes.
    seconds_a_trial: float = math.inf

    def add(self, outcomes: list[str]) -> None:
        """Count these outcomes, and take the pace again."""
        self.outcomes.update(outcomes)
        if outcomes:
            self.seconds_a_trial = (time.monotonic() - self.started) / self.outcomes.total()

    def _seconds_left(self) -> float:
        """Return the time until the expected end or the deadline, or infinity without either."""
        now = time.monotonic()
        end = self.deadline
        if self.outcomes.total() >= _SHARE_THAT_SHOWS_THE_PACE * self.planned:
            expected_end = self.started + self.seconds_a_trial * self.planned
            if expected_end > now:
                end = min(expected_end, self.deadline)
        return end - now

    def __str__(self) -> str:
        parts = [f"{self.outcomes.total()}/{self.planned} trials"]
        parts += [f"{count} {outcome}" for outcome, count in self.outcomes.items()]
        left = self._seconds_left()
        if 0 < left < math.inf:
            parts.append(f"about {math.ceil(left / 60)} min left")
        return " · ".join(parts)


_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_lock = threading.Lock()
_activities: list[Activity] = []
_tally = Tally()
_started = time.monotonic()
_last_output_at = _started


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"


def _one_row(text: str) -> Text:
    return Text(printable(text), no_wrap=True, overflow="ellipsis")


def _display() -> Group:
    """Return the live display: the latest verdicts, what is under way, and the tally."""
    with _lock:
        running = list(_activities)
        latest = list(_tally.latest)
        tally = str(_tally)
    rows = Table.grid(Column(), Column(ratio=1), Column(), padding=(0, 1), expand=True)
    for work in running[:_MOST_ACTIVITIES]:
        rows.add_row(f"{work.age:>7}", _one_row(work.description), _one_row(work.detail[:30]))
    footer = []
    if len(running) > _MOST_ACTIVITIES:
        footer.append(_one_row(f"        and {len(running) - _MOST_ACTIVITIES} more"))
    if _tally.planned:
        footer.append(_one_row(tally))
    header = [_one_row(line) for line in latest]
    return Group(*header, rows, *footer)


_live = Live(console=_console, get_renderable=_display, transient=True, redirect_stdout=False)


def _stamped(message: str) -> str:
    elapsed = _clock(time.monotonic() - _started)
    return f"[{elapsed:>5}] {Mask().credentials_in(printable(message))}"


def say(message: str) -> None:
    """Print a line with the time since the start, and with its credentials masked."""
    global _last_output_at
    _last_output_at = time.monotonic()
    _console.print(_stamped(message))


class Stream:
    """A trial's own output, which comes in numbered pieces and some of them twice."""

    def __init__(self, mask: Mask | None = None) -> None:
        self._last_shown = 0
        self._mask = mask or Mask()

    def show(self, number: int, text: str) -> None:
        """Print a piece unless it has been shown, after a mark if pieces before it were lost."""
        global _last_output_at
        if number <= self._last_shown:
            return
        hide()
        text = self._mask.credentials_in(text)
        text = "\r".join(printable(part) for part in text.split("\r"))
        if number > self._last_shown + 1:
            text = f"\n[...]\n{text}"
        _console.file.write(text)
        _console.file.flush()
        self._last_shown = number
        _last_output_at = time.monotonic()


@contextlib.contextmanager
def shown(most_seconds: float = math.inf) -> Iterator[None]:
    """Show progress while the block runs, with a new tally that expects no more than this time."""
    global _tally
    _tally = Tally(deadline=time.monotonic() + most_seconds)
    is_over = threading.Event()
    if not _console.is_interactive:
        threading.Thread(target=_break_silences, args=[is_over], daemon=True).start()
    try:
        with _live if _console.is_interactive else contextlib.nullcontext():
            yield
    finally:
        is_over.set()


def _break_silences(is_over: threading.Event) -> None:
    """Say what is under way whenever nothing has been printed for too long."""
    while not is_over.wait(_last_output_at + _LONGEST_SILENCE - time.monotonic()):
        if time.monotonic() >= _last_output_at + _LONGEST_SILENCE:
            say(_describe_what_is_under_way())


def _describe_what_is_under_way() -> str:
    with _lock:
        running = list(_activities)
        tally = f"; {_tally}" if _tally.planned else ""
    if not running:
        return f"still working{tally}"
    oldest = running[0]
    message = f"still {oldest.description} ({oldest.detail or oldest.age})"
    if len(running) > 1:
        message += f" and {len(running) - 1} more"
    return message + tally


def hide() -> None:
    """Stop the live display, before another program takes the terminal."""
    _live.stop()


@contextlib.contextmanager
def activity(description: str) -> Iterator[Activity]:
    """Show this work as under way while the block runs."""
    if not _live.is_started:
        say(description)
    with _lock:
        work = Activity(description)
        _activities.append(work)
    try:
        yield work
    finally:
        with _lock:
            _activities.remove(work)


def add_planned(trials: int) -> None:
    """Add to the number of trials that are planned. A negative number takes some back."""
    with _lock:
        _tally.planned += trials


def record_verdicts(outcomes: list[str], message: str) -> None:
    """Count the outcomes of finished trials, and show the message about them."""
    with _lock:
        _tally.add(outcomes)
        line = message
        if _tally.planned > 1:
            line = f"{_tally.outcomes.total()}/{_tally.planned} {message}"
        _tally.latest.append(_stamped(line))
    if not _live.is_started:
        say(line)

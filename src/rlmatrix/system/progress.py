"""Progress, on standard error."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from rlmatrix.model.text import printable

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_activities = Progress(
    SpinnerColumn(),
    TextColumn("{task.description}", markup=False),
    TimeElapsedColumn(),
    console=_console,
    transient=True,
    redirect_stdout=False,
)
_started = time.monotonic()


def say(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _started), 60)
    _console.print(f"[{minutes:2}:{seconds:02}] {printable(message)}")


def shown() -> contextlib.AbstractContextManager[object]:
    """While this is open, a terminal shows a live line for each activity."""
    return _activities if _console.is_terminal else contextlib.nullcontext()


def hide() -> None:
    """Before another program takes the terminal."""
    if _console.is_terminal:
        _activities.stop()


@contextlib.contextmanager
def activity(description: str) -> Iterator[None]:
    if not _console.is_terminal:
        say(description)
    task = _activities.add_task(description)
    try:
        yield
    finally:
        _activities.remove_task(task)

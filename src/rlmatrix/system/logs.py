"""A log of each lock and build, and what `--verbose` shows of it."""

import contextlib
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from rlmatrix.model.errors import RlmatrixError
from rlmatrix.system import paths, progress
from rlmatrix.system.privacy import Mask

verbose = threading.Event()
_current: ContextVar[Path | None] = ContextVar("log", default=None)


def _new_log(subject: str) -> Path:
    words = re.sub(r"[^\w.]+", "-", subject, flags=re.ASCII)[:120]
    name = f"{time.strftime('%Y%m%dT%H%M%S')}-{words}-{uuid.uuid4().hex[:4]}.log"
    return paths.cache("logs") / name


def keep(subject: str, text: str) -> Path:
    """Write the text to a log of its own, note it too, and return that log."""
    path = _new_log(subject)
    path.write_text(Mask().credentials_in(text), errors="backslashreplace")
    note(text)
    return path


@contextlib.contextmanager
def step(description: str) -> Iterator[None]:
    """Run the block as an activity with a log, which its errors then name.

    A step within another shares its log.
    """
    path = _current.get() or _new_log(description)
    token = _current.set(path)
    try:
        with progress.activity(description):
            write(description)
            if verbose.is_set():
                progress.say(f"  log of {description}: {path}")
            yield
    except RlmatrixError as error:
        write(f"failed: {error}")
        error.log = path
        raise
    finally:
        _current.reset(token)


def write(text: str) -> None:
    """Add the text to the log of the current step, if there is one."""
    if path := _current.get():
        with path.open("a", encoding="utf-8", errors="backslashreplace") as log:
            print(time.strftime("%H:%M:%S"), Mask().credentials_in(text), file=log)


def note(line: str, *, always: bool = False) -> None:
    """Write a line to the log, and with `--verbose` or `always` to the terminal too."""
    write(line)
    if always or verbose.is_set():
        progress.say(f"  {line}")

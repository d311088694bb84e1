"""What a program of the search calls, to report by events and never by what it prints."""

import multiprocessing
import os
import time
from collections.abc import Callable
from typing import Any

from rlmatrix_harness import events
from rlmatrix_harness.hooks import errors
from rlmatrix_harness.stress.failures import FOUNDATION

_violations: dict[str, str] = {}


class FaultStruck(Exception):
    """Marks the moment of a staged fault among a trial's errors."""


def step() -> None:
    """Tell the supervisor that the program is making progress."""
    events.step(time.monotonic_ns())


def noting(fault: Callable[[Any], None]) -> Callable[[Any], None]:
    """Return a fault that first says when it strikes, since only later failures are meant."""

    def strike(argument: Any) -> None:
        events.emit("error", **errors.described(FaultStruck()), ignored=False)
        fault(argument)

    return strike


def check(function: Callable[..., None], *records: Any, **expected: Any) -> None:
    """Run a check, and note its violation. After broken frames, no later check means anything."""
    name = function.__name__
    if FOUNDATION in _violations:
        return
    try:
        function(*records, **expected)
    except AssertionError as error:
        _violations[name] = str(error)
    except KeyError as error:
        _violations[name] = f"expected the entry {error} in each frame"
    except Exception as error:  # the check's own fault, which says nothing of TorchRL
        events.emit("not_run", reason=f"the check {name} raised {error!r}")


def run(main: Callable[[], None], *, exits: bool = False) -> None:
    """Run the program, and end it at once, since its workers may never end by themselves.

    With `exits`, one that did not raise goes on to the interpreter's exit.
    """
    try:
        main()
        events.fact(violations=_violations)
        if exits:
            return
    except Exception as error:
        errors.report(error)
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(0)

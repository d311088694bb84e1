"""Reports the signals that a process sends, and tells when one of its handlers is running."""

import itertools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from types import FrameType

from rlmatrix_harness import events

_LAST_WORDS_SECONDS = 2
_SECONDS_OF_A_PAUSE = 0.2  # a worker that is failing may sleep that long, as for a file
_LOST_PEER = (EOFError, ConnectionError)
_AT_WORK = ("R", "D", "t")  # runnable, waiting for the disk, or stopped for the tracer


def report_sent(target: int, number: int) -> bool:
    """Report a signal that is about to be sent, and return whether it reaches the sender too.

    Without the tracer, only the sender can tell where a signal came from.
    """
    from rlmatrix_harness.procfs import reached_by

    sender = os.getpid()
    ends_one_process = number in (signal.SIGTERM, signal.SIGKILL) and target > 0
    if ends_one_process and _is_handling_a_lost_peer():
        _let_it_finish(target)
    is_own_crash = target == sender and number in events.FAULTS
    if not number or is_own_crash:
        return False
    targets = reached_by(sender, target, number)
    if targets:
        events.emit("sent", targets=targets, signal=int(number))
    reaches_sender = sender in targets
    is_for_a_group = target <= 0
    if reaches_sender and is_for_a_group and _is_the_programs_own_course():
        events.emit("ends_its_group")
    return reaches_sender


def _is_the_programs_own_course() -> bool:
    """Return whether the main thread got here by itself.

    A watchdog is another thread, or a handler.
    """
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return threading.current_thread() is threading.main_thread() and not being_handled(callers)


def being_handled(frames: Iterable[FrameType]) -> str | None:
    """Return the name of the signal whose handler is among these frames.

    A handler may since have been replaced, but it is still the one function that is given the
    frame which it was called from.
    """
    for frame in frames:
        for number, interrupted in itertools.pairwise(_positional_arguments(frame)):
            if interrupted is frame.f_back and type(number) is int and 0 < number < 32:
                return signal.Signals(number).name
    return None


def _positional_arguments(frame: FrameType) -> list[object]:
    """Return the values of a call's arguments, with tuples unpacked."""
    code = frame.f_code
    variables = frame.f_locals
    arguments: list[object] = []
    for name in code.co_varnames[: code.co_argcount + 1]:  # one more, for *args
        value = variables.get(name)
        if type(value) is tuple:
            arguments.extend(value)
        else:
            arguments.append(value)
    return arguments


def _is_handling_a_lost_peer() -> bool:
    error = sys.exc_info()[1]
    if not error:
        return False
    return isinstance(error, _LOST_PEER) or isinstance(error.__context__, _LOST_PEER)


def _let_it_finish(pid: int) -> None:
    """Wait a little, for as long as a process is at work.

    A failing worker's pipe closes first, so its parent may end it before it has said why.
    """
    from rlmatrix_harness.procfs import status

    worked_at = time.monotonic()
    end = worked_at + _LAST_WORDS_SECONDS
    while time.monotonic() < min(end, worked_at + _SECONDS_OF_A_PAUSE) and pid != os.getpid():
        time.sleep(0.02)
        process = status(pid)
        if not process or process.state == "Z":
            return
        if process.state in _AT_WORK:
            worked_at = time.monotonic()

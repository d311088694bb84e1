"""Finds out whether this process takes a CUDA context, and which call takes it."""

import atexit
import os
import sys
import traceback
from types import FrameType, ModuleType

from rlmatrix_harness import events
from rlmatrix_harness.hooks.imports import after_import

# A context nearly always follows torch's initialisation within a few calls. Watching for longer
# would slow a process that only asked about its devices.
_CALLS_TO_WATCH = 2000
_reported_by: int | None = None


def install() -> None:
    atexit.register(check)
    after_import("torch.cuda", _watch_after_initialisation)


def check(frame: FrameType | None = None) -> bool:
    """Return whether this process has a context. The first time, report it with `frame`'s stack."""
    global _reported_by
    if _reported_by == os.getpid():
        return True
    if "ctypes" not in sys.modules:
        return False  # torch imports it; a process without it may be unable to, at exit
    from rlmatrix_harness.libcuda import gpu_with_context

    gpu = gpu_with_context()
    if not gpu:
        return False
    _reported_by = os.getpid()
    stack = "".join(traceback.format_stack(frame, limit=12)) if frame else None
    events.emit("context", gpu=gpu, stack=stack)
    return True


def _watch_after_initialisation(cuda: ModuleType) -> None:
    """Check for a context at each of the calls that follow torch's initialisation of CUDA."""
    import rlmatrix_harness.libcuda  # noqa: F401  (now, while descriptors are sure to be left)

    calls_left = _CALLS_TO_WATCH
    initialiser: FrameType | None = None  # torch's frame that initialises CUDA, until it returns

    def on_call(frame: FrameType, event: str, _argument: object) -> None:
        nonlocal calls_left, initialiser
        if initialiser:
            if frame is initialiser and event == "return":
                initialiser = None
            return
        calls_left -= 1
        # When a call begins, whatever took the context ran in the caller.
        suspect = frame.f_back if event == "call" else frame
        if check(suspect) or not calls_left:
            sys.setprofile(None)

    def start_watching() -> None:
        nonlocal initialiser
        if sys.getprofile() is None:
            initialiser = sys._getframe(1)
            sys.setprofile(on_call)

    cuda._lazy_call(start_watching)

"""Fills the first GPU until only a set number of contexts fit, so any card runs out alike."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator

from rlmatrix_harness import events
from rlmatrix_harness.libcuda import MOST_ON_AN_IDLE_GPU, Driver, Nvml

_MIB = 2**20
_HOLD_A_CONTEXT = """
from rlmatrix_harness import events; events.emit("helper")
import sys, torch; torch.cuda.synchronize(); print("ready"); sys.stdin.read()
"""


@contextlib.contextmanager
def _helper(*arguments: str) -> Iterator[None]:
    """Run a Python process that says when it is ready, and ends when its input does."""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, *arguments], stdin=pipe, stdout=pipe) as process:
        is_ready = process.stdout and b"ready\n" in process.stdout  # reads up to that line
        if not is_ready:
            events.give_up("the GPU could not be filled to leave the room asked for")
        try:
            yield
        finally:
            process.kill()  # forked workers may hold its input open


def leave_room_for(contexts: int) -> contextlib.AbstractContextManager[None]:
    """Keep the first GPU so full, within a `with` block, that only so many contexts fit."""
    return _helper("-m", __name__, str(contexts))


def _refuse_busy_gpu(uuid: str) -> None:
    used = Nvml().used_memory(uuid)
    if used is None:
        events.give_up("NVML cannot tell whether other work is using the GPU, so it is not filled")
    if used > MOST_ON_AN_IDLE_GPU:
        events.give_up("other work holds over 1 GiB of the GPU, so it is not filled")


def _free_memory(driver: Driver) -> int:
    free, _total = driver.free_and_total_memory()
    return free


def _measure_context(driver: Driver) -> int:
    """Return the bytes that a process's context takes on the GPU."""
    before = _free_memory(driver)
    with _helper("-c", _HOLD_A_CONTEXT):
        size = before - _free_memory(driver)
    for _ in range(100):  # the driver frees a dead process's memory a little later
        if size > 0 and abs(before - _free_memory(driver)) < size / 8:
            return size
        time.sleep(0.1)
    raise OSError("its free memory changed while a context was being measured")


def _fill(room: int) -> None:
    driver = Driver()
    device = driver.devices()[0]
    _refuse_busy_gpu(str(driver.describe(device)["uuid"]))
    driver.open_context(device)
    context_size = _measure_context(driver)
    # Half a context of slack, so that rounding neither admits one more nor refuses the last.
    ballast = _free_memory(driver) - int((room + 0.5) * context_size)
    if ballast < 0:
        events.give_up(f"this GPU is too small for {room} contexts of {context_size // _MIB} MiB")
    for start in range(0, ballast, 1024 * _MIB):
        driver.allocate(min(1024 * _MIB, ballast - start))
    events.fact(context_bytes=context_size, ballast_bytes=ballast)


if __name__ == "__main__":
    events.emit("helper")
    try:
        _fill(int(sys.argv[1]))
    except OSError as error:
        events.give_up(f"the GPU could not be filled: {error}")
    print("ready")
    sys.stdin.read()

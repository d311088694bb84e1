"""Usage: probes.py NAME. Each provokes one thing that only a real driver can settle."""

import contextlib
import ctypes
import multiprocessing
import subprocess
import sys
from collections.abc import Callable

from rlmatrix_harness.ballast import leave_room_for
from rlmatrix_harness.libcuda import Driver

_ROOM = 2
_HOLD_A_CONTEXT = "import sys, torch; torch.cuda.synchronize(); print(); sys.stdin.read()"


def _in_a_fork(work: Callable[[], object]) -> None:
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()


def forked_driver() -> None:
    """Call the driver in the forked child of a process that has started it."""
    driver = Driver()
    _in_a_fork(lambda: driver.open_context(0))


def forked_torch() -> None:
    """Make a tensor in a forked child, after a call that starts the driver unknown to torch."""
    import torch

    torch.cuda.is_available()
    _in_a_fork(lambda: torch.zeros(1, device="cuda"))


def no_room() -> None:
    """Take a context on a card that has no room for one."""
    import torch

    with leave_room_for(0):
        torch.cuda.synchronize()


def room() -> None:
    """Check that ballast leaves room for as many contexts as it is asked to, and no more."""
    command = [sys.executable, "-c", _HOLD_A_CONTEXT]
    with leave_room_for(_ROOM), contextlib.ExitStack() as holders:
        fitted = 0
        for _ in range(_ROOM + 1):
            holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            holders.enter_context(holder)
            if holder.stdout and holder.stdout.readline():  # it prints once it has its context
                fitted += 1
    if fitted != _ROOM:
        raise ValueError(f"{fitted} contexts fitted where room was left for {_ROOM}")


def driver_fault() -> None:
    """Make the driver write to an address that is not mapped."""
    Driver()
    ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.c_void_p(8))


def early_read() -> None:
    """Read the end of an asynchronous copy without waiting for it, and raise if it is stale."""
    import torch

    pinned = torch.zeros(2**24).pin_memory()
    values = torch.ones(2**24, device="cuda")
    last = pinned.numpy()[-1:]
    pinned.copy_(values, non_blocking=True)
    if not last[0]:
        raise ValueError("the copy's last value was stale")


def bad_index() -> None:
    """Index a tensor on the GPU out of its bounds."""
    import torch

    torch.ones(3, device="cuda")[torch.tensor([7], device="cuda")].cpu()


if __name__ == "__main__":
    globals()[sys.argv[1]]()

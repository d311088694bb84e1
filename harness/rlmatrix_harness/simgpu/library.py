"""What the replaced kernels tell the simulated GPU's C library, and the supervisor."""

import ctypes
import functools
import multiprocessing.util
import os
from typing import NoReturn

import torch

from rlmatrix_harness import events

_DEVICE_TO_HOST = 2
_being_filled: list[torch.Tensor] = []  # held, or torch would hand their memory out again
_healthy_pid: int | None = None  # the process that may use CUDA, until an assert fails


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def needs_a_gpu(what: str) -> NoReturn:
    """Tell the supervisor that the trial can have no verdict here, and raise."""
    reason = f"needs a GPU: the simulated one does not support {what}"
    events.emit("not_run", reason=reason)
    raise NotImplementedError(reason) from None


def start() -> None:
    """Note that this process, and no fork of it, may use CUDA."""
    global _healthy_pid
    _healthy_pid = os.getpid()


def check_health() -> None:
    """Raise as any kernel does after a fork, or after a failed assert."""
    if os.getpid() != _healthy_pid:
        torch._C._cuda_synchronize()


def fail_an_assert(cause: str) -> NoReturn:
    """Raise a device-side assert, after which this process cannot use CUDA again."""
    global _healthy_pid
    _healthy_pid = None
    _library().fail_an_assert()
    try:
        check_health()
    except RuntimeError as error:  # torch's own, whose type and words differ between releases
        failure = error
    failure.args = (f"{str(failure).splitlines()[0]}\nThe simulated kernel found: {cause}",)
    raise failure from None


def synchronise() -> None:
    """Land the copies that are on their way to the host."""
    if _being_filled:
        _library().land_copies()
        _being_filled.clear()


def copy_later(pinned: torch.Tensor, values: torch.Tensor) -> None:
    """Begin a copy that lands late. Both tensors are dense, with the same type and strides."""
    _land_at_exit(os.getpid())
    if not _library().copies_pending():
        _being_filled.clear()
    _being_filled.append(pinned.detach())
    to = ctypes.c_void_p(pinned.data_ptr())
    source = ctypes.c_void_p(values.data_ptr())
    _library().cudaMemcpyAsync(to, source, ctypes.c_size_t(values.nbytes), _DEVICE_TO_HOST)


@functools.cache
def _land_at_exit(_pid: int) -> None:
    """Have this process land its copies when it exits, since only a landing notices early reads."""
    # Unlike `atexit`, this also runs in a forked worker.
    multiprocessing.util.Finalize(None, synchronise, exitpriority=0)

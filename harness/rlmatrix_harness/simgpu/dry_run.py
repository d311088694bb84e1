"""Asks torch's own CUDA code whether it accepts a call.

Which devices and types an operator takes, and whether it is deterministic, is checked on the host
before its kernel is launched. Replacing the kernel loses those checks. So a helper process keeps
the originals, and runs the call on blank tensors with every launch left out.
"""

import contextlib
import functools
import io
import os
import pickle
import re
import subprocess
import sys
import threading
from multiprocessing.connection import Client, Listener
from typing import Any, cast

import torch

from rlmatrix_harness.sim_helper import SHARED, start
from rlmatrix_harness.simgpu.library import needs_a_gpu
from rlmatrix_harness.simgpu.operators import operator_named
from rlmatrix_harness.simgpu.tensors import is_plain

# An exception's type and message. A plain tuple, since it is pickled by a module that runs as
# `__main__`.
Refusal = tuple[type[Exception], str]
# It got past its checks, to something that only a card could do.
_REACHED_THE_CARD = re.compile(
    r"CUDA (driver )?error|CU[A-Z]+_(STATUS|\w*ERROR)|cu[A-Za-z]+ error|out of memory|NVRTC"
    r"|unable to find an engine|no kernel found|INTERNAL ASSERT"
)
_MOST_VALUES = 10_000  # of a CPU tensor, which may hold lengths or offsets that are checked
_ENVIRONMENT = dict(os.environ)  # as it was when CUDA read it
_asking = threading.Lock()


def objection(
    name: str, args: Any, kwargs: Any, *, deterministic: bool = False
) -> Exception | None:
    """Return what torch's CUDA code raises for this call, or None if it accepts it."""
    pickled_call = io.BytesIO()
    _Pickler(pickled_call).dump((name, args, kwargs, deterministic))
    refusal = _ask_helper(pickled_call.getvalue())
    if not refusal:
        return None
    exception_type, message = refusal
    return exception_type(message)


@functools.lru_cache(4096)
def _ask_helper(pickled_call: bytes) -> Refusal | None:
    """Have the call tried by the helper that the trial shares, or else by this process's own."""
    address = os.environ.get(SHARED)
    if address:
        # If it has not begun to listen, or has crashed, this process starts one of its own.
        with contextlib.suppress(OSError, EOFError), Client(address) as connection:
            connection.send_bytes(pickled_call)
            return cast(Refusal | None, connection.recv())
    with _asking:
        helper: Any = _helper()
        try:
            helper.stdin.write(pickled_call)
            helper.stdin.flush()
            return cast(Refusal | None, pickle.load(helper.stdout))
        except BaseException as error:  # after an interruption, its answer would be the next call's
            _helper.cache_clear()
            helper.kill()
            if not isinstance(error, (EOFError, BrokenPipeError)):
                raise
            needs_a_gpu("a call whose checks could not be tried without one")


@functools.cache
def _helper() -> subprocess.Popen[bytes]:
    return start({**_ENVIRONMENT, **_cublas_settings()})


def _cublas_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("CUBLAS_")}


class _Pickler(pickle.Pickler):
    """Pickles tensors and generators as blank ones of their kind."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Generator):
            return torch.Generator, (value.device,)
        if not isinstance(value, torch.Tensor):
            return NotImplemented
        if not is_plain(value):
            needs_a_gpu("this call with a sparse, nested or quantized tensor")
        is_read = value.is_cpu and value.numel() <= _MOST_VALUES and not value.is_floating_point()
        values = value.tolist() if is_read else None
        return _blank, (value.shape, value.stride(), value.dtype, value.device, values)


def _blank(shape: Any, strides: Any, dtype: Any, device: Any, values: Any) -> torch.Tensor:
    if values is not None:
        return torch.tensor(values, dtype=dtype).reshape(shape)
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _try(call: tuple[str, Any, Any, bool]) -> Refusal | None:
    """Make a call that `objection` has pickled, and return how torch refuses it, if it does."""
    name, args, kwargs, deterministic = call
    torch.use_deterministic_algorithms(deterministic)
    # cuDNN would end the run before any check, but its absence brings in cuBLAS's rule.
    torch.backends.cudnn.enabled = deterministic
    try:
        operator_named(name)(*args, **kwargs)
    except Exception as error:
        return None if _REACHED_THE_CARD.search(str(error)) else (type(error), str(error))
    return None


def _serve_at(address: str) -> None:
    # The first refusal takes seconds, for which its asker would seem to hang.
    _try(("add.Tensor", (torch.empty(2), torch.empty(2, device="cuda")), {}, False))
    listener = Listener(address, backlog=64)
    while True:
        with contextlib.suppress(OSError, EOFError), listener.accept() as connection:
            connection.send(_try(connection.recv()))


def _serve_on_pipes() -> None:
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(_try(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    torch.cuda.init()
    if len(sys.argv) > 1:
        _serve_at(sys.argv[1])
    else:
        _serve_on_pipes()

"""What it means when an operator's CPU twin raises.

It is the program's error, a failed assert on the device, or a gap in the twin.
"""

import contextlib
import contextvars
import re
from typing import Any

import torch
from torch._decomp import decomposition_table

from rlmatrix_harness.simgpu import dry_run, library, operators
from rlmatrix_harness.simgpu.tensors import map_tensors, tensors_in

# What the CPU finds on the host, and a GPU in the kernel.
_BAD_VALUE = re.compile(
    r"out of (bounds|range)|[Ii]nvalid index|should be between 0 and 1|expects? .*\bp\b"
    r"|probability tensor contains|invalid multinomial distribution|Expected idx >= 0"
    r"|Expected p_in|Index \d+ of input takes value|repeats can not be negative"
)
_WIDER = {torch.half: torch.float, torch.bfloat16: torch.float, torch.chalf: torch.cfloat}
_being_replaced = contextvars.ContextVar[tuple[str, ...]]("being_replaced", default=())


def recover(name: str, args: Any, kwargs: Any, error: Exception) -> Any:
    """Return the operator's result by another route, or raise where a GPU would have."""
    refusal = dry_run.objection(name, args, kwargs)
    if refusal:
        # Where shapes follow from values, blank ones can be wrong in another way.
        raise (error if operators.synchronises(name) else refusal) from None
    if "assert" in name or _BAD_VALUE.search(str(error)):
        library.fail_an_assert(str(error))
    if name not in _being_replaced.get():
        token = _being_replaced.set((*_being_replaced.get(), name))
        try:
            for route in (_decomposed, in_wider_types):
                result = route(name, args, kwargs)
                if result is not NotImplemented:
                    return result
        finally:
            _being_replaced.reset(token)
    return library.needs_a_gpu(f"aten.{name} with these arguments")


def _decomposed(name: str, args: Any, kwargs: Any) -> Any:
    """Return its result as torch writes it in simpler operators, or else NotImplemented."""
    decomposition = decomposition_table.get(operators.operator_named(name))
    if decomposition:
        with contextlib.suppress(RuntimeError, AssertionError, TypeError, ValueError):
            return decomposition(*args, **kwargs)
    return NotImplemented


def in_wider_types(name: str, args: Any, kwargs: Any) -> Any:
    """Return its result as computed in 32 bits, since the CPU lacks many kernels for 16.

    Return NotImplemented if no argument has 16.
    """
    narrow = [tensor for tensor in tensors_in([args, kwargs]) if tensor.dtype in _WIDER]
    if not narrow:
        return NotImplemented
    wide = {id(tensor): tensor.to(_WIDER[tensor.dtype]) for tensor in narrow}
    wide_args, wide_kwargs = map_tensors(
        lambda tensor: wide.get(id(tensor), tensor), [args, kwargs]
    )
    result = operators.operator_named(name)(*wide_args, **wide_kwargs)

    written = {}  # the arguments that it changes in place, by the ids of their wide copies
    for argument, value in operators.named_arguments(name, args, kwargs):
        if not operators.is_written(argument):
            continue
        for tensor in tensors_in(value):
            computed = wide.get(id(tensor))
            if computed is not None:
                written[id(computed)] = tensor.resize_(computed.shape).copy_(computed)

    real_type = narrow[0].dtype.to_real()
    complex_type = torch.chalf if real_type == torch.half else torch.cfloat
    narrower = {torch.float: real_type, torch.cfloat: complex_type}

    def narrowed(tensor: torch.Tensor) -> torch.Tensor:
        return written.get(id(tensor), tensor.to(narrower.get(tensor.dtype, tensor.dtype)))

    return map_tensors(narrowed, result)

"""Operators that choose cuDNN or a fused CUDA kernel before autograd sees them.

What they choose has no CPU twin, so each runs whole on the CPU, where autograd records it.
"""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table

from rlmatrix_harness.simgpu import operators
from rlmatrix_harness.simgpu.kernels import Replacement, call_twin, simulate
from rlmatrix_harness.simgpu.tensors import alias, map_tensors

_RECURRENT = (
    "lstm.input lstm.data gru.input gru.data rnn_tanh.input rnn_tanh.data rnn_relu.input "
    "rnn_relu.data"
).split()
_OTHERS = (
    "lstm_cell gru_cell batch_norm instance_norm scaled_dot_product_attention grid_sampler"
).split()
_CAST_BY_AUTOCAST = (torch.float, torch.bfloat16)
# The arguments of a norm: its running mean and variance, which it updates in place, and then
# whether it is training.
_RUNNING = slice(3, 5)
_IS_TRAINING = 5


def replacements() -> Iterator[Replacement]:
    """Yield the kernels that keep these operators from cuDNN and from fused kernels."""
    for key in ("AutogradCUDA", "CUDA"):  # inference mode skips the first
        for name in _RECURRENT:
            yield name, key, functools.partial(_recurrent, name)
        for name in _OTHERS:
            yield name, key, functools.partial(simulate, _whole_on_cpu, name)
    yield "_cudnn_rnn_flatten_weight", "CUDA", _leave_weights_in_place
    for name in ("_use_cudnn_ctc_loss", "_use_cudnn_ctc_loss.Tensor"):
        yield name, "CUDA", lambda *_: False
    # Its twin takes no generator, and would reseed the CPU's under other threads.
    yield "native_dropout", "CUDA", decomposition_table[torch.ops.aten.native_dropout.default]


def _as_autocast_would(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.half() if tensor.dtype in _CAST_BY_AUTOCAST else tensor


def _recurrent(name: str, /, *args: Any) -> Any:
    """Run an RNN on the CPU, with cuDNN's cast and its refusal to learn outside training mode."""
    if torch.is_autocast_enabled():  # whose cast is in the cuDNN operator that is never reached
        args = map_tensors(_as_autocast_would, args)
    results = simulate(_whole_on_cpu, name, *args)
    values = {argument.name: value for argument, value in operators.named_arguments(name, args, {})}
    if not values["train"] and torch.backends.cudnn.enabled:
        for result in results:
            if result.requires_grad:
                result.register_hook(_refuse_backward)
    return results


def _refuse_backward(_gradient: torch.Tensor) -> None:
    raise RuntimeError("cudnn RNN backward can only be called in training mode")


def _whole_on_cpu(name: str, args: Any, kwargs: Any, device: torch.device) -> Any:
    # Copies and not aliases, since autograd keeps them after the device memory is reused.
    cpu_args, cpu_kwargs = map_tensors(torch.Tensor.cpu, [list(args), kwargs])
    result = call_twin(name, cpu_args, cpu_kwargs, device)
    if name.endswith("_norm") and args[_IS_TRAINING]:
        for statistic, updated in zip(args[_RUNNING], cpu_args[_RUNNING], strict=True):
            if statistic is not None:
                alias(statistic).copy_(updated)
    return map_tensors(lambda tensor: tensor.to(device), result)


def _leave_weights_in_place(weights: list[torch.Tensor], *_layout: Any) -> torch.Tensor:
    """Return an empty buffer: cuDNN wants an RNN's weights in one, and the CPU does not."""
    return weights[0].new_empty(0)

"""Operators that choose cuDNN or a fused CUDA kernel before autograd sees them.

What they choose has no CPU twin, so each runs whole on the CPU, where autograd records it.
"""

import functools
from collections.abc import Iterator
from typing import Any

import torch

from rlmatrix_harness.simgpu.kernels import Replacement, operator_named, random_state
from rlmatrix_harness.simgpu.tensors import alias, map_tensors, tensors_in

_COMPOSITES = (
    "lstm.input lstm.data gru.input gru.data rnn_tanh.input rnn_tanh.data rnn_relu.input "
    "rnn_relu.data lstm_cell gru_cell batch_norm instance_norm scaled_dot_product_attention "
    "grid_sampler"
).split()
_RUNNING = slice(3, 5)  # a norm's running mean and variance, which it updates in place


def replacements() -> Iterator[Replacement]:
    for name in _COMPOSITES:
        # Inference mode skips the autograd key.
        for key in ("AutogradCUDA", "CUDA"):
            yield name, key, functools.partial(_run_whole_on_cpu, name)
    yield "_cudnn_rnn_flatten_weight", "CUDA", _leave_weights_in_place


def _run_whole_on_cpu(name: str, /, *args: Any, **kwargs: Any) -> Any:
    operator = operator_named(name)
    device = next(tensor.device for tensor in tensors_in(args) if tensor.is_cuda)
    # Copies and not aliases, since autograd keeps them after the device memory is reused.
    cpu_args, cpu_kwargs = map_tensors(torch.Tensor.cpu, [list(args), kwargs])
    with random_state(operator, device, cpu_args, cpu_kwargs):
        result = operator(*cpu_args, **cpu_kwargs)
    if name.endswith("_norm"):
        for statistic, updated in zip(args[_RUNNING], cpu_args[_RUNNING], strict=True):
            if statistic is not None:
                alias(statistic).copy_(updated)
    return map_tensors(lambda tensor: tensor.to(device), result)


def _leave_weights_in_place(weights: list[torch.Tensor], *_layout: Any) -> torch.Tensor:
    """cuDNN wants an RNN's weights in one buffer; the CPU does not."""
    return weights[0].new_empty(0)

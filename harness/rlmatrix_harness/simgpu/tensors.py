"""Moves between a tensor on the simulated GPU and a CPU tensor on the same memory."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

CPU = torch.device("cpu")


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is neither sparse, nested nor quantized."""
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)


def alias(tensor: torch.Tensor) -> torch.Tensor:
    """Return a CPU tensor on the same memory, or a copy of a nested or a compressed sparse one."""
    if not tensor.is_cuda:
        return tensor
    if tensor.is_sparse:
        indices = alias(tensor._indices())
        values = alias(tensor._values().detach())
        twin = torch.sparse_coo_tensor(
            indices, values, tensor.shape, device=CPU, check_invariants=False
        )
        return twin._coalesced_(tensor.is_coalesced())
    if not is_plain(tensor):
        return tensor.detach().cpu()
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=CPU)
    memory = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), CPU, memory.nbytes())
    twin = torch.empty(0, dtype=tensor.dtype, device=CPU)
    twin.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(twin, tensor.is_conj())
    torch._C._set_neg(twin, tensor.is_neg())
    return twin


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return a copy of a CPU tensor on the device."""
    if not is_plain(tensor):
        return tensor.to(device)
    copy = torch.empty_like(tensor, device=device)
    alias(copy).copy_(tensor)
    return copy


def write_back(tensor: torch.Tensor, twin: torch.Tensor) -> None:
    """Give a tensor the shape and the values of its CPU twin."""
    if not is_plain(tensor):
        uploaded = twin.to(tensor.device)
        target = tensor if tensor.is_sparse else tensor.resize_as_sparse_(uploaded)
        target.copy_(uploaded)
        return
    if tensor.shape != twin.shape:
        tensor.resize_(twin.shape)
    alias(tensor).copy_(twin)


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """Return the value with the function applied to each tensor in its lists, tuples and dicts."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, list):
        return [map_tensors(function, item) for item in value]
    if isinstance(value, tuple):
        return tuple(map_tensors(function, item) for item in value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    return value


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Yield each tensor in the value's lists, tuples and dicts."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, dict):
        for item in value.values():
            yield from tensors_in(item)

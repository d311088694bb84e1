"""Runs an operator's CPU kernel in place of its CUDA kernel."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from rlmatrix_harness.simgpu import failures, library, operators, refusals
from rlmatrix_harness.simgpu.generators import random_state
from rlmatrix_harness.simgpu.tensors import (
    CPU,
    alias,
    is_plain,
    map_tensors,
    tensors_in,
    upload,
    write_back,
)

Replacement = tuple[str, str, Callable[..., Any]]  # an operator, a dispatch key, and the kernel
Twin = Callable[[str, Any, Any, torch.device], Any]  # takes an operator, args, kwargs and a device

# These only allocate or rearrange, so torch's own CUDA code and its allocator stay under test.
_KEPT = frozenset(
    "empty empty_strided resize_ set_ as_strided view _reshape_alias unfold view_as_real "
    "view_as_complex record_stream is_set_to is_pinned _pin_memory _efficientzerotensor "
    "_nested_view_from_buffer".split()
)
# These have one kernel for all devices, which launches directly or picks cuDNN.
_GENERIC = ("convolution", "_convolution", "convolution_backward")
# A sparse tensor is made of dense ones, and these only handle its parts.
_KEPT_FOR_SPARSE = _KEPT.union(
    "_sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors empty_like clone copy_ "
    "copy_sparse_to_sparse_ sparse_resize_ sparse_resize_and_clear_ resize_as_sparse_ zero_ _nnz "
    "sparse_dim dense_dim _dimI _dimV is_coalesced _coalesced_ _indices _values indices values "
    "crow_indices col_indices ccol_indices row_indices select unsqueeze permute "
    "_sparse_broadcast_to".split()
)
# What a transformer needs to infer with a padding mask.
_NESTED = ("_transformer_encoder_layer_fwd", "_native_multi_head_attention", "to_padded_tensor")
_KEPT_BY_KEY = {"CUDA": _KEPT, "SparseCUDA": _KEPT_FOR_SPARSE, "SparseCsrCUDA": _KEPT_FOR_SPARSE}


def replacements() -> Iterator[Replacement]:
    """Yield a kernel for every CUDA operator that computes or copies."""
    for key, kept in _KEPT_BY_KEY.items():
        for qualified in sorted(operators.registered_for(key)):
            namespace, _, name = qualified.partition("::")
            if namespace == "aten" and name.partition(".")[0] not in kept:
                yield name, key, functools.partial(simulate, _on_aliases, name)
    for key, names in (("CUDA", _GENERIC), ("NestedTensorCUDA", _NESTED)):
        for name in names:
            yield name, key, functools.partial(simulate, _on_aliases, name)
    yield "copy_", "CUDA", _copy
    yield "_foreach_copy_", "CUDA", _copy_each


def simulate(twin: Twin, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Run an operator by its twin, and refuse, wait and fail where a GPU would."""
    library.check_health()
    device = kwargs.get("device") or _first_gpu_in([args, kwargs])
    refusals.check(name, args, kwargs, device)
    if operators.synchronises(name):
        library.synchronise()
    if _would_round_a_number(name, args, kwargs):
        return failures.in_wider_types(name, args, kwargs)
    try:
        with torch._C._DisableAutocast():
            return twin(name, args, kwargs, device)
    except TwinFailed as failure:
        error = failure.args[0]
    return failures.recover(name, args, kwargs, error)


def _first_gpu_in(arguments: Any) -> torch.device:
    for tensor in tensors_in(arguments):
        if tensor.is_cuda:
            return tensor.device
    return torch.device("cuda")


def _would_round_a_number(name: str, args: Any, kwargs: Any) -> bool:
    """Whether it is like `half + 0.54`, where only a GPU keeps the number as a float."""
    if len(args) < 2 or not isinstance(args[1], float) or not name.startswith(("add", "sub")):
        return False
    dtypes = {tensor.dtype for tensor in tensors_in([args, kwargs])}
    return dtypes in ({torch.half}, {torch.bfloat16})


class TwinFailed(Exception):
    """Holds the twin's own error, to tell it from those around it, such as a full card's."""


def call_twin(name: str, args: list[Any], kwargs: dict[str, Any], device: torch.device) -> Any:
    """Call the operator on CPU arguments, with the random state of the device."""
    with random_state(name, device, args, kwargs):
        try:
            return operators.operator_named(name)(*args, **kwargs)
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            raise TwinFailed(error) from None


def _on_aliases(name: str, args: Any, kwargs: Any, device: torch.device) -> Any:
    """Run the operator on CPU aliases of its arguments, and return its result on the device."""
    originals: dict[int, torch.Tensor] = {}  # by the ids of their aliases

    def on_cpu(tensor: torch.Tensor, *, resizable: bool = False) -> torch.Tensor:
        twin = alias(tensor).clone() if resizable else alias(tensor)
        originals[id(twin)] = tensor
        return twin

    cpu_args = list(map_tensors(on_cpu, args))
    cpu_kwargs = {
        key: map_tensors(functools.partial(on_cpu, resizable=key in operators.outputs(name)), value)
        for key, value in kwargs.items()
    }
    _restore_scalar_tensors(name, cpu_args)
    if "device" in kwargs:
        cpu_kwargs["device"] = CPU
    result = call_twin(name, cpu_args, cpu_kwargs, device)

    copies = [cpu_kwargs.get(key) for key in operators.outputs(name)]
    if not all(map(is_plain, originals.values())):
        given = operators.named_arguments(name, cpu_args, cpu_kwargs)
        copies = [value for argument, value in given if operators.is_written(argument)]
    for twin in tensors_in(copies):
        write_back(originals[id(twin)], twin)

    def on_device(tensor: torch.Tensor) -> torch.Tensor:
        return originals[id(tensor)] if id(tensor) in originals else upload(tensor, device)

    return map_tensors(on_device, result)


# The dispatcher passes `non_blocking` by position, here and in `_copy_each`.
def _copy(to: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:  # noqa: FBT001, FBT002
    library.check_health()
    if non_blocking and to.is_cpu and _can_be_filled_later(to):
        library.copy_later(to, torch.empty_like(to, device=CPU).copy_(alias(source)))
        return to
    if isinstance(source, torch.Tensor) and not (to.is_cuda and source.is_cuda):
        library.synchronise()
    alias(to).copy_(map_tensors(alias, source))
    return to


def _copy_each(targets: list[Any], sources: list[Any], non_blocking: bool = False) -> None:  # noqa: FBT001, FBT002
    if len(targets) != len(sources):
        raise RuntimeError("Tensor lists must have the same number of tensors")
    for to, source in zip(targets, sources, strict=True):
        to.copy_(source, non_blocking)


def _can_be_filled_later(tensor: torch.Tensor) -> bool:
    """Whether it is dense and pinned.

    Into any other memory the copy goes through a buffer, and the host waits for it.
    """
    is_dense = torch.empty_like(tensor, device="meta").stride() == tensor.stride()
    return bool(is_dense and not (tensor.is_conj() or tensor.is_neg()) and tensor.is_pinned())


def _restore_scalar_tensors(name: str, args: list[Any]) -> None:
    """Make a tensor again of each Python number that stands for one.

    `x | True` arrives with such a number, which few operators take back.
    """
    for position in _tensor_only_positions(name):
        if position < len(args) and isinstance(args[position], (int, float, complex)):
            dtype = torch.result_type(next(tensors_in(args)), args[position])
            args[position] = torch.tensor(args[position], dtype=dtype, device=CPU)


@functools.cache
def _tensor_only_positions(name: str) -> list[int]:
    if torch._C._should_allow_numbers_as_tensors(name.partition(".")[0]):
        return []
    arguments = operators.arguments(name)
    return [index for index, argument in enumerate(arguments) if str(argument.type) == "Tensor"]

"""Runs an operator's CPU kernel in place of its CUDA kernel."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from rlmatrix_harness import events
from rlmatrix_harness.simgpu.tensors import CPU, alias, map_tensors, tensors_in, upload

Replacement = tuple[str, str, Callable[..., Any]]

# These only allocate or rearrange, so torch's own CUDA code and its allocator stay under test.
_KEPT = frozenset(
    "empty empty_strided resize_ set_ as_strided view _reshape_alias unfold view_as_real "
    "view_as_complex record_stream is_set_to is_pinned _pin_memory _efficientzerotensor".split()
)
# These have one kernel for all devices, which launches directly or picks cuDNN.
_GENERIC = ("copy_", "convolution", "_convolution", "convolution_backward")
# Known to refuse a mix of devices. Indexing and copies accept one.
_ONE_DEVICE = frozenset("mm addmm bmm baddbmm mv dot cat gather convolution".split())
_UNSUPPORTED = re.compile("not implemented for|Cast error details")
_registered_by = os.getpid()


def replacements() -> Iterator[Replacement]:
    registered = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    names = {name.removeprefix("aten::") for name in registered if name.startswith("aten::")}
    for name in sorted(names.union(_GENERIC)):
        if name.partition(".")[0] not in _KEPT:
            yield name, "CUDA", functools.partial(_run_on_cpu, name)


def operator_named(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def _run_on_cpu(name: str, /, *args: Any, **kwargs: Any) -> Any:
    if os.getpid() != _registered_by:
        torch._C._cuda_synchronize()  # raises, as any kernel does after a fork
    operator = operator_named(name)
    tensors = list(tensors_in([args, list(kwargs.values())]))
    device = _device_of(tensors, kwargs)
    if torch.Tag.pointwise in operator.tags or name.partition(".")[0] in _ONE_DEVICE:
        _require_one_device(tensors, device)

    originals: dict[int, torch.Tensor] = {}

    def on_cpu(tensor: torch.Tensor, resizable: bool = False) -> torch.Tensor:
        twin = alias(tensor).clone() if resizable else alias(tensor)
        originals[id(twin)] = tensor
        return twin

    cpu_args = list(map_tensors(on_cpu, args))
    cpu_kwargs = {
        key: map_tensors(functools.partial(on_cpu, resizable=key in _outputs(name)), value)
        for key, value in kwargs.items()
    }
    _restore_scalar_tensors(name, cpu_args, tensors)
    if "device" in kwargs:
        cpu_kwargs["device"] = CPU
    with random_state(operator, device, cpu_args, cpu_kwargs):
        result = _call(operator, cpu_args, cpu_kwargs)

    for twin in tensors_in([cpu_kwargs.get(key) for key in _outputs(name)]):
        output = originals[id(twin)]
        if output.shape != twin.shape:
            output.resize_(twin.shape)
        alias(output).copy_(twin)
    return map_tensors(
        lambda tensor: originals[id(tensor)] if id(tensor) in originals else upload(tensor, device),
        result,
    )


def _restore_scalar_tensors(name: str, args: list[Any], tensors: list[torch.Tensor]) -> None:
    """`x | True` arrives with a Python number for a tensor, which few operators take back."""
    for position in _tensor_only_positions(name):
        if position < len(args) and isinstance(args[position], (int, float, complex)):
            dtype = torch.result_type(tensors[0], args[position])
            args[position] = torch.tensor(args[position], dtype=dtype, device=CPU)


@functools.cache
def _tensor_only_positions(name: str) -> list[int]:
    if torch._C._should_allow_numbers_as_tensors(name.partition(".")[0]):
        return []
    arguments = operator_named(name)._schema.arguments
    return [i for i, argument in enumerate(arguments) if str(argument.type) == "Tensor"]


@functools.cache
def _outputs(name: str) -> list[str]:
    return [argument.name for argument in operator_named(name)._schema.arguments if argument.is_out]


def _device_of(tensors: list[torch.Tensor], kwargs: dict[str, Any]) -> torch.device:
    on_gpu = (tensor.device for tensor in tensors if tensor.is_cuda)
    return kwargs.get("device") or next(on_gpu, torch.device("cuda"))


def _require_one_device(tensors: list[torch.Tensor], device: torch.device) -> None:
    for tensor in tensors:
        is_scalar = tensor.device == CPU and tensor.dim() == 0
        if tensor.device != device and not is_scalar:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{device} and {tensor.device}!"
            )


def _call(operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return operator(*args, **kwargs)
    except RuntimeError as error:
        # The CPU lacks some operators and types that a GPU has, which is no fault of the stack.
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)):
            _needs_a_gpu(f"{operator} with these arguments")
        raise


def _needs_a_gpu(what: str) -> NoReturn:
    reason = f"needs a GPU: the simulated one does not support {what}"
    events.emit("not_run", reason=reason)
    raise NotImplementedError(reason)


@contextlib.contextmanager
def random_state(
    operator: Any, device: torch.device, args: list[Any], kwargs: dict[str, Any]
) -> Iterator[None]:
    """Draw from the CUDA generator's seed and offset, and leave the CPU's stream where it was."""
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        yield
        return
    names = [argument.name for argument in operator._schema.arguments]
    position = names.index("generator") if "generator" in names else None
    positional = position is not None and position < len(args)
    given = args[position] if position is not None and positional else kwargs.get("generator")
    index = torch.cuda.current_device() if device.index is None else device.index
    source = given or torch.cuda.default_generators[index]
    if source.device.type != "cuda":
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    seed = hash((source.initial_seed(), source.get_offset())) % 2**63
    source.set_offset(source.get_offset() + 4)

    if position is None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
        return
    generator = torch.Generator(CPU).manual_seed(seed)
    if positional:
        args[position] = generator
    else:
        kwargs["generator"] = generator
    yield

"""What torch's schemas, and the native_functions.yaml in its wheel, say of an operator."""

import functools
import importlib.resources
from typing import Any

import torch

_WAITS_FOR_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


@functools.cache
def operator_named(name: str) -> Any:
    """Return the overload that a name such as `add.Tensor` stands for."""
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@functools.cache
def arguments(name: str) -> list[Any]:
    return list(operator_named(name)._schema.arguments)


def named_arguments(name: str, args: Any, kwargs: Any) -> list[tuple[Any, Any]]:
    """Return each declared argument that the call gives, with its value."""
    declared = arguments(name)
    values = {argument.name: value for argument, value in zip(declared, args, strict=False)}
    values.update(kwargs)
    return [(argument, values[argument.name]) for argument in declared if argument.name in values]


def is_written(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write)


def holds_indices(argument: Any) -> bool:
    return str(argument.type) == "List[Optional[Tensor]]"


@functools.cache
def outputs(name: str) -> list[str]:
    """Return the names of its `out=` arguments."""
    return [argument.name for argument in arguments(name) if argument.is_out]


@functools.cache
def has_tag(name: str, tag: str) -> bool:
    return getattr(torch.Tag, tag) in operator_named(name).tags


@functools.cache
def synchronises(name: str) -> bool:
    """Whether the host may have to wait for the device, as for a mask's count."""
    is_tagged = bool(_WAITS_FOR_VALUES.intersection(operator_named(name).tags))
    return is_tagged or any(map(holds_indices, arguments(name)))


@functools.cache
def checks_devices_itself(name: str) -> bool:
    """Whether it goes without the generated check, which lets nothing from the CPU through."""
    return "device_check: NoCheck" in _entry(name)


@functools.cache
def is_meant_for_floats(name: str) -> bool:
    """Whether it is a layer or a product, which needs cuDNN, cuBLAS or a kernel for floats."""
    base_name = name.partition(".")[0].rstrip("_")
    is_reduction = any(argument.name == "dtype" for argument in arguments(name))
    if has_tag(name, "pointwise") or is_reduction:
        return False
    is_cast = f"aten::{base_name}" in registered_for("AutocastCUDA")
    return is_cast or "python_module: nn" in _entry(name)


@functools.cache
def registered_for(key: str) -> frozenset[str]:
    """Return the qualified names of the operators that have a kernel for this dispatch key."""
    return frozenset(torch._C._dispatch_get_registrations_for_dispatch_key(key))


def _entry(name: str) -> str:
    """Return what native_functions.yaml says of the operator."""
    from_the_entry_on = _declarations().partition(f"\n- func: {name}(")[2]
    return from_the_entry_on.partition("\n- func: ")[0]


@functools.cache
def _declarations() -> str:
    file = importlib.resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    return file.read_text(encoding="utf-8")

"""Refuses what a GPU refuses although the CPU computes it. Only a doubtful call gets a dry run."""

import re
import warnings
from typing import Any

import torch

from rlmatrix_harness.simgpu import dry_run, operators
from rlmatrix_harness.simgpu.tensors import is_plain, tensors_in

# Any other objection may be to the dry run's blank values.
_OF_DEVICE_OR_TYPE = re.compile(
    r"device|cuda|cpu|gpu|not implemented|floating|scalar type", re.IGNORECASE
)


def check(name: str, args: Any, kwargs: Any, device: torch.device) -> None:
    """Raise what a GPU would for the call's devices, its types or its lack of determinism."""
    tensors = list(tensors_in([args, kwargs]))
    has_another_device = any(tensor.device != device for tensor in tensors)
    mixes_devices = has_another_device and _mixes_devices(name, args, kwargs, device)
    if not all(map(is_plain, tensors)):
        if mixes_devices and not operators.checks_devices_itself(name):
            devices = " and ".join(dict.fromkeys(str(tensor.device) for tensor in tensors))
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found {devices}!"
            )
        return
    if mixes_devices or _has_doubtful_types(name, tensors):
        error = dry_run.objection(name, args, kwargs)
        if error and _OF_DEVICE_OR_TYPE.search(str(error)):
            raise error
    if torch.are_deterministic_algorithms_enabled() and not operators.has_tag(name, "pointwise"):
        _check_determinism(name, args, kwargs)


def _mixes_devices(name: str, args: Any, kwargs: Any, device: torch.device) -> bool:
    """Whether it does so in another way than the usual two: numbers and indices from the CPU."""
    for argument, value in operators.named_arguments(name, args, kwargs):
        for tensor in tensors_in(value):
            if tensor.device == device:
                continue
            is_usual = not tensor.dim() or operators.holds_indices(argument)
            is_read = tensor.is_cpu and not operators.is_written(argument)
            if not (is_usual and is_read and operators.checks_devices_itself(name)):
                return True
    return False


def _has_doubtful_types(name: str, tensors: list[torch.Tensor]) -> bool:
    """Whether it gives only integers to an operator for floats, or mixes types of floats."""
    has_floats = any(tensor.is_floating_point() or tensor.is_complex() for tensor in tensors)
    if tensors and not has_floats and operators.is_meant_for_floats(name):
        return True
    # A backward operator's types are the twins' own doing.
    if "backward" in name or operators.has_tag(name, "pointwise"):
        return False
    float_types = {tensor.dtype for tensor in tensors if tensor.is_floating_point()}
    return len(float_types) > 1 and not operators.checks_devices_itself(name)


def _check_determinism(name: str, args: Any, kwargs: Any) -> None:
    error = dry_run.objection(name, args, kwargs, deterministic=True)
    if error and "deterministic" in str(error):
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise error
        warnings.warn(str(error), stacklevel=1)

"""Which packages go into which layer.

An engine shares a layer only between images whose layers below it are all the same. So what is
large and common to many stacks comes first, and what differs most often comes last.
"""

import re
from dataclasses import dataclass
from typing import Literal

from rlmatrix.model.digest import digest
from rlmatrix.model.lock import Lock, Pin, requirements

_LAYOUT = 3  # raise it when the same lock should give a different image
_UNPACKED_PER_BYTE = 2.2  # a wheel's files and their bytecode, per byte of the wheel
_FIXED_SIZES = {"base": 80_000_000, "python": 200_000_000}
_CUDA_TOOLKIT = r"nvidia-(cuda-|cublas|cufft|cufile|curand|cusolver|cusparse(?!lt)|nvjit|nvtx).*"
_COMMON = (
    "filelock|fsspec|jinja2|markupsafe|mpmath|networkx|sympy|typing-extensions|setuptools"
    "|cuda-.*|numpy|trimesh|rtree"
)
# torch 2.3 and 2.4 have the same toolkit but not the same cuDNN, as do 2.5 and 2.6.
_GROUPS = (_CUDA_TOOLKIT, "nvidia-.*", "torch|(pytorch-)?triton", _COMMON, ".*")
_GROUPS_BELOW_PYTHON = 2


@dataclass(frozen=True)
class Layer:
    """One layer of an image. Packages that lie below Python, for any version, are `libraries`."""

    kind: Literal["base", "python", "libraries", "packages"]
    key: str  # stands for this layer and all below it
    pins: tuple[Pin, ...] = ()

    @property
    def estimated_size(self) -> int:
        return _FIXED_SIZES.get(self.kind) or unpacked_size(self.pins)


def unpacked_size(pins: tuple[Pin, ...]) -> int:
    return int(sum(pin.size for pin in pins) * _UNPACKED_PER_BYTE)


def layers_of(lock: Lock) -> list[Layer]:
    """Return the layers of the lock's image, from the bottom."""
    layers = [Layer("base", digest(_LAYOUT, lock.base))]
    for index, group in enumerate(_group_pins(lock)):
        if index == _GROUPS_BELOW_PYTHON:
            layers.append(Layer("python", digest(layers[-1].key, lock.python_build)))
        if group:
            key = digest(layers[-1].key, requirements(group))
            is_below_python = index < _GROUPS_BELOW_PYTHON
            layers.append(Layer("libraries" if is_below_python else "packages", key, tuple(group)))
    return layers


def _group_pins(lock: Lock) -> list[list[Pin]]:
    """Return the pins of each of `_GROUPS`, and then those that an axis or `requires` adds."""
    groups: list[list[Pin]] = [[] for _ in _GROUPS]
    on_top = []
    for pin in lock.pins:
        if pin.extra or pin.name in lock.stack.packages:
            on_top.append(pin)
            continue
        for pattern, group in zip(_GROUPS, groups, strict=True):
            if re.fullmatch(pattern, pin.name):
                group.append(pin)
                break
    return [*groups, on_top]

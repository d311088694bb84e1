"""What a stack requires, and which stack the pins that satisfy it come to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rlmatrix.lock import solver, torch_index, uv
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock, Pin
from rlmatrix.model.stack import Stack
from rlmatrix.model.versions import minor, specifier

HARNESS_NEEDS = ("trimesh", "rtree")
_CUDA_RUNTIME = re.compile(r"nvidia-cuda-runtime(-cu\d+)?")


def lock_stack(
    wanted: Stack,
    mirror: str,
    wheels: Mapping[str, Path] | None = None,
    preferred: Mapping[str, str] | None = None,
) -> Lock:
    """`wheels` were built from source. `preferred` versions are taken wherever they fit."""
    return _from_its_index(
        wanted, mirror, lambda index: _lock(wanted, index, wheels or {}, preferred or {})
    )


def lock_torch(wanted: Stack, mirror: str) -> Lock:
    """torch alone, to compile against."""

    def lock(index: str | None) -> Lock:
        needs = [_requirement("torch", wanted.torch), "numpy"]
        pins = solver.pins_for("resolve torch", needs, wanted.python, index, None)
        return _settle(wanted, pins, index)

    return _from_its_index(wanted, mirror, lock)


def _from_its_index(wanted: Stack, mirror: str, lock_with: Callable[[str | None], Lock]) -> Lock:
    if not torch_index.is_needed_for(wanted):
        lock = lock_with(None)
        if wanted.cuda in ("pypi", lock.stack.cuda):
            return lock
    torch_index.require(mirror)
    return lock_with(torch_index.address(mirror, wanted))


def add_requirements(lock: Lock, requires: Sequence[str], mirror: str) -> Lock:
    """The stack's own packages stay as they are, or there is no lock."""
    stack, own = lock.stack, {pin.name: _exactly(pin) for pin in lock.pins}
    pins = solver.pins_for(
        f"add {', '.join(requires)} without moving the stack's own packages",
        [*own.values(), *requires],
        stack.python,
        index=torch_index.url_for(lock.pins, mirror, stack),
        override=own["torch"] if stack.force else None,
    )
    return Lock(
        stack, (*lock.pins, *(replace(pin, extra=True) for pin in pins if pin.name not in own))
    )


def _exactly(pin: Pin) -> str:
    if pin.is_built_here:
        return _requirement(pin.name, next(uv.built_wheels(pin.hashes[0]).glob("*.whl")))
    return f"{pin.name}=={pin.version}"


def _requirement(name: str, version: str | Path) -> str:
    if isinstance(version, Path):
        return f"{name} @ {version.as_uri()}"
    if version == "matching":
        return name
    if version == "nightly":
        return f"{name}>=0.dev0"  # which allows pre-releases of this package alone
    return name + specifier(version)


def _lock(
    wanted: Stack, index: str | None, wheels: Mapping[str, Path], preferred: Mapping[str, str]
) -> Lock:
    # Old torchrl releases accept any newer tensordict, and then fail to import.
    torchrl = wheels["torchrl"].name.split("-")[1] if "torchrl" in wheels else wanted.torchrl
    tensordict = wanted.tensordict or minor(torchrl)
    versions = {"torch": wanted.torch, "torchrl": torchrl, "tensordict": tensordict}
    needs = {name: _requirement(name, wheels.get(name, each)) for name, each in versions.items()}
    pins = solver.pins_for(
        "resolve the stack",
        [
            *needs.values(),
            *HARNESS_NEEDS,
            *(_requirement(*each) for each in wanted.packages.items()),
        ],
        wanted.python,
        index,
        override=needs["torch"] if wanted.force else None,
        binary_only=list(needs),
        preferred=preferred,
    )
    lock = _settle(wanted, pins, index)
    if tensordict == "matching":  # the resolver has now chosen the torchrl to match
        return _lock(wanted.with_(torchrl=lock.stack.torchrl), index, wheels, preferred)
    return lock


def _settle(wanted: Stack, pins: tuple[Pin, ...], index: str | None) -> Lock:
    versions = {pin.name: pin.version for pin in pins}
    number, _, variant = versions["torch"].partition("+")
    if index and variant != wanted.cuda:
        raise Unavailable(f"PyTorch's index gave torch {versions['torch']} for {wanted.cuda}")
    stack = wanted.with_(
        torch=number,
        cuda=variant or _variant_of(versions),
        torchrl=versions.get("torchrl", wanted.torchrl),
        tensordict=versions.get("tensordict"),
        **{name: versions.get(name, typed) for name, typed in wanted.packages.items()},
    )
    return Lock(stack, pins)


def _variant_of(versions: dict[str, str]) -> str:
    for name, version in versions.items():
        if _CUDA_RUNTIME.fullmatch(name):
            return "cu" + minor(version).replace(".", "")
    raise Unavailable(f"torch {versions['torch']} on PyPI depends on no CUDA runtime")

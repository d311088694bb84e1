"""What a stack requires, and which stack the pins that satisfy it come to."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rlmatrix.lock import solver, torch_index, wheels
from rlmatrix.lock.solver import Preferences
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock, Pin
from rlmatrix.model.stack import Stack
from rlmatrix.model.text import one_line
from rlmatrix.model.versions import minor, specifier

HARNESS_NEEDS = ("trimesh", "rtree")
_CUDA_RUNTIME = re.compile(r"nvidia-cuda-runtime(-cu\d+)?")


def lock_stack(
    wanted: Stack, mirror: str, preferences: Preferences, built: Mapping[str, Path]
) -> Lock:
    """Resolve the stack. `built` has the wheels that were built from source, by package."""

    def lock_with(stack: Stack, index: str | None) -> Lock:
        return _lock(stack, index, preferences, built)

    return _lock_from_its_index(wanted, mirror, preferences, lock_with)


def lock_torch(wanted: Stack, mirror: str) -> Lock:
    """Resolve torch alone, to compile against."""

    def lock_with(stack: Stack, index: str | None) -> Lock:
        needs = [_requirement("torch", stack.torch), "numpy"]
        pins = solver.pins_for("resolve torch", needs, stack.python, index, overrides=())
        return _settle(stack, pins, index)

    return _lock_from_its_index(wanted, mirror, Preferences(), lock_with)


def _lock_from_its_index(
    wanted: Stack,
    mirror: str,
    preferences: Preferences,
    lock_with: Callable[[Stack, str | None], Lock],
) -> Lock:
    """Lock with PyPI's torch if that is the wanted variant, and else with PyTorch's own index."""
    if not torch_index.is_needed_for(wanted):
        lock = lock_with(wanted, None)
        if wanted.cuda in ("pypi", lock.stack.cuda):
            return lock
    torch_index.require_reachable(mirror, wanted)
    index = torch_index.address(mirror, wanted)
    if wanted.torch == "nightly":  # chosen first, so that no conflict can make it an older one
        newest = solver.newest_release("torch>=0.dev0", wanted.python, index, preferences)
        wanted = wanted.with_(torch=newest.partition("+")[0])
    return lock_with(wanted, index)


def add_requirements(
    lock: Lock,
    requires: Sequence[str],
    direct: Sequence[str],
    mirror: str,
    preferences: Preferences,
) -> list[Pin]:
    """Return the pins that the requirements add to a lock.

    The stack's own packages stay as they are, or there is no lock. Whatever asks for a package
    that is `direct` gets that file.
    """
    stack = lock.stack
    locked = {pin.name: _exact_requirement(pin) for pin in lock.pins}
    direct_names = [requirement.partition(" @ ")[0] for requirement in direct]
    names = ", ".join([*requires, *direct_names])
    forced = [locked["torch"]] if stack.force else []
    pins = solver.pins_for(
        f"add {one_line(names, 100)} without moving the stack's own packages",
        [*locked.values(), *requires, *direct],
        stack.python,
        index=torch_index.url_for(lock.pins, mirror, stack),
        overrides=[*forced, *direct],
        preferences=preferences,
    )
    return [replace(pin, extra=True) for pin in pins if pin.name not in locked]


def _exact_requirement(pin: Pin) -> str:
    if pin.is_in_cache:
        return _requirement(pin.name, wheels.of_pin(pin))
    return f"{pin.name}=={pin.version}"


def _requirement(name: str, version: str | Path) -> str:
    if isinstance(version, Path):
        return f"{name} @ {version.as_uri()}"
    if version == "matching":
        return name
    return name + specifier(version)


def _lock(
    wanted: Stack, index: str | None, preferences: Preferences, built: Mapping[str, Path]
) -> Lock:
    torchrl = built["torchrl"].name.split("-")[1] if "torchrl" in built else wanted.torchrl
    # Old torchrl releases accept any newer tensordict, and then fail to import.
    tensordict = wanted.tensordict or minor(torchrl)
    versions = {"torch": wanted.torch, "torchrl": torchrl, "tensordict": tensordict}
    core = {
        name: _requirement(name, built.get(name, version)) for name, version in versions.items()
    }
    others = [_requirement(name, version) for name, version in wanted.packages.items()]
    pins = solver.pins_for(
        "resolve the stack",
        [*core.values(), *HARNESS_NEEDS, *others],
        wanted.python,
        index,
        overrides=[core["torch"]] if wanted.force else [],
        binary_only=list(core),
        preferences=preferences,
    )
    lock = _settle(wanted, pins, index)
    if tensordict == "matching":  # the resolver has now chosen the torchrl to match
        return _lock(wanted.with_(torchrl=lock.stack.torchrl), index, preferences, built)
    return lock


def _settle(wanted: Stack, pins: tuple[Pin, ...], index: str | None) -> Lock:
    """Return a lock whose stack has the exact versions of the pins."""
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
    """Return the CUDA variant of a torch from PyPI, whose version does not tell it."""
    for name, version in versions.items():
        if _CUDA_RUNTIME.fullmatch(name):
            return "cu" + minor(version).replace(".", "")
    raise Unavailable(f"torch {versions['torch']} on PyPI depends on no CUDA runtime")

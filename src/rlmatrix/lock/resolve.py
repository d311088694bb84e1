"""Asks uv for a stack's lock."""

import functools
import json
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import requests
import tomli

from rlmatrix import downloads
from rlmatrix.errors import Unavailable
from rlmatrix.lock import uv
from rlmatrix.lock.lockfile import Lock, Pin
from rlmatrix.plan import catalog
from rlmatrix.stack import Stack, minor

HARNESS_NEEDS = ("trimesh", "rtree")
_USUAL_SIZE = {"torch": 900_000_000, "triton": 200_000_000, "nvidia": 150_000_000}
_CUDA_RUNTIME = re.compile(r"nvidia-cuda-runtime(-cu\d+)?")


def index_for(pins: Sequence[Pin], mirror: str, cuda: str) -> str | None:
    return require_torch_index(mirror, cuda) if any(pin.needs_torch_index for pin in pins) else None


def require_torch_index(mirror: str, cuda: str) -> str:
    """Asked first, because uv reports a network fault as a version that does not exist."""
    if fault := _index_fault(mirror):
        raise Unavailable(f"PyTorch's index is unreachable ({fault}); see `mirrors.torch`")
    return f"{mirror.rstrip('/')}/{cuda}"


@functools.cache
def _index_fault(mirror: str) -> str | None:
    try:
        status = (
            downloads.session().get(f"{mirror.rstrip('/')}/", timeout=5, stream=True).status_code
        )
    except requests.RequestException as error:
        return downloads.describe(error)
    return f"HTTP {status}" if status in (401, 407) or status >= 500 else None


def lock_stack(wanted: Stack, mirror: str, wheels: Mapping[str, Path] | None = None) -> Lock:
    """`wheels` are the packages that were built from source."""
    return _from_its_index(wanted, mirror, lambda index: _lock(wanted, index, wheels or {}))


def lock_torch(wanted: Stack, mirror: str) -> Lock:
    """torch alone, to compile against."""

    def lock(index: str | None) -> Lock:
        needs = [_requirement("torch", wanted.torch), "numpy"]
        return _settle(wanted, _compile("resolve torch", needs, wanted.python, index, None), index)

    return _from_its_index(wanted, mirror, lock)


def _from_its_index(wanted: Stack, mirror: str, lock_with: Callable[[str | None], Lock]) -> Lock:
    on_pypi = catalog.series("torch", wanted.torch).pypi
    if on_pypi in (None, wanted.cuda) or wanted.cuda == "pypi":
        lock = lock_with(None)
        if wanted.cuda in ("pypi", lock.stack.cuda):
            return lock
    return lock_with(require_torch_index(mirror, wanted.cuda))


def add_requirements(lock: Lock, requires: Sequence[str], mirror: str) -> Lock:
    """The stack's own packages stay as they are, or there is no lock."""
    stack, own = lock.stack, {pin.name: _exactly(pin) for pin in lock.pins}
    pins = _compile(
        f"add {', '.join(requires)} without moving the stack's own packages",
        [*own.values(), *requires],
        stack.python,
        index=index_for(lock.pins, mirror, stack.cuda),
        override=own["torch"] if stack.force else None,
    )
    return Lock(
        stack, (*lock.pins, *(replace(pin, extra=True) for pin in pins if pin.name not in own))
    )


def newest_release(requirement: str, python: str) -> str:
    """Of those that have a wheel, on the user's own index."""
    options = ("--no-deps", "--only-binary=:all:")
    (package,) = _packages(f"find {requirement}", [requirement], python, None, None, options)
    return str(package["version"])


def _exactly(pin: Pin) -> str:
    if pin.is_built_here:
        return _requirement(pin.name, next(uv.built_wheels(pin.hashes[0]).glob("*.whl")))
    return f"{pin.name}=={pin.version}"


def _requirement(name: str, version: str | Path) -> str:
    if isinstance(version, Path):
        return f"{name} @ {version.as_uri()}"
    if version == "matching":
        return name
    return f"{name}=={version}" + (".*" if re.fullmatch(r"\d+\.\d+", version) else "")


def _lock(wanted: Stack, index: str | None, wheels: Mapping[str, Path]) -> Lock:
    # Old torchrl releases accept any newer tensordict, and then fail to import.
    torchrl = wheels["torchrl"].name.split("-")[1] if "torchrl" in wheels else wanted.torchrl
    tensordict = wanted.tensordict or minor(torchrl)
    versions = {"torch": wanted.torch, "torchrl": torchrl, "tensordict": tensordict}
    needs = {name: _requirement(name, wheels.get(name, each)) for name, each in versions.items()}
    pins = _compile(
        "resolve the stack",
        [*needs.values(), *HARNESS_NEEDS],
        wanted.python,
        index,
        override=needs["torch"] if wanted.force else None,
        binary_only=list(needs),
    )
    lock = _settle(wanted, pins, index)
    if tensordict == "matching":  # the resolver has now chosen the torchrl to match
        return _lock(replace(wanted, torchrl=lock.stack.torchrl), index, wheels)
    return lock


def _settle(wanted: Stack, pins: tuple[Pin, ...], index: str | None) -> Lock:
    versions = {pin.name: pin.version for pin in pins}
    number, _, variant = versions["torch"].partition("+")
    if index and variant != wanted.cuda:
        raise Unavailable(f"PyTorch's index gave torch {versions['torch']} for {wanted.cuda}")
    stack = replace(
        wanted,
        torch=number,
        cuda=variant or _variant_of(versions),
        torchrl=versions.get("torchrl", wanted.torchrl),
        tensordict=versions.get("tensordict"),
    )
    return Lock(stack, pins)


def _variant_of(versions: dict[str, str]) -> str:
    for name, version in versions.items():
        if _CUDA_RUNTIME.fullmatch(name):
            return "cu" + minor(version).replace(".", "")
    raise Unavailable(f"torch {versions['torch']} on PyPI depends on no CUDA runtime")


def _compile(
    purpose: str,
    needs: list[str],
    python: str,
    index: str | None,
    override: str | None,
    binary_only: Sequence[str] = (),
) -> tuple[Pin, ...]:
    options = [f"--only-binary={name}" for name in binary_only]
    return tuple(map(_pin, _packages(purpose, needs, python, index, override, options)))


def _packages(
    purpose: str,
    needs: list[str],
    python: str,
    index: str | None,
    override: str | None,
    options: Sequence[str],
) -> list[dict[str, Any]]:
    # A project file, since only there can an index be made to serve torch and nothing else.
    project = f'[project]\nname = "stack"\nversion = "0"\ndependencies = {json.dumps(needs)}\n'
    if override:
        project += f"[tool.uv]\noverride-dependencies = {json.dumps([override])}\n"
    if index:
        project += '[tool.uv.sources]\ntorch = {index = "torch"}\n'
        project += (
            f'[[tool.uv.index]]\nname = "torch"\nurl = {json.dumps(index)}\nexplicit = true\n'
        )
    if index and override:  # an override loses its index
        options = [*options, f"--find-links={index}/torch/"]
    with tempfile.TemporaryDirectory(prefix="rlmatrix-") as scratch:
        folder = Path(scratch)
        (folder / "pyproject.toml").write_text(project)
        uv.run(
            purpose,
            *("pip", "compile", "pyproject.toml", "--output-file", "pylock.toml"),
            *("--python", sys.executable, "--python-version", python),
            *("--python-platform", uv.PLATFORM, "--generate-hashes"),
            *options,
            cwd=folder,
        )
        return list(tomli.loads((folder / "pylock.toml").read_text())["packages"])


def _pin(package: dict[str, Any]) -> Pin:
    name, archives = package["name"], package.get("wheels")
    archives = archives or [package.get("sdist") or package.get("archive", {})]
    hashes = {archive.get("hashes", {}).get("sha256") for archive in archives} - {None}
    # PyTorch's index has at times listed none.
    hashes = hashes or {downloads.sha256_of(each.get("url", ""), name) for each in archives}
    # PyTorch's index and many mirrors list no sizes, and the disk is planned from them.
    size = archives[0].get("size") or downloads.size_of(archives[0].get("url", ""))
    size = size or _USUAL_SIZE.get(name.partition("-")[0], 0)
    return Pin(name, package["version"], tuple(sorted(hashes)), size)

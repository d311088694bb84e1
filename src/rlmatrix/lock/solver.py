"""Asks uv which packages satisfy some requirements."""

import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli

from rlmatrix.lock import torch_index, uv
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Pin
from rlmatrix.system import downloads

_USUAL_SIZE = {"torch": 900_000_000, "triton": 200_000_000, "nvidia": 150_000_000}


@dataclass(frozen=True)
class Preferences:
    """Which versions to take, where several would do."""

    preferred: Mapping[str, str] = field(default_factory=dict)  # else the newest
    refresh: bool = False  # ask the index again, whatever uv remembers of it


def newest_release(
    requirement: str,
    python: str,
    index: str | None = None,
    preferences: Preferences = Preferences(),
) -> str:
    """Return the newest version that satisfies the requirement and has a wheel.

    `index` serves torch, and the user's own index the rest.
    """
    (package,) = _solve(
        f"find {requirement}",
        [requirement],
        python,
        index,
        overrides=(),
        options=("--no-deps", "--only-binary=:all:"),
        preferences=preferences,
    )
    return str(package["version"])


def pins_for(
    purpose: str,
    needs: list[str],
    python: str,
    index: str | None,
    overrides: Sequence[str],
    binary_only: Sequence[str] = (),
    preferences: Preferences = Preferences(),
) -> tuple[Pin, ...]:
    """Return a pin for each of `needs` and for all that they depend on.

    An override replaces whatever any package asks for under that name.
    """
    options = [f"--only-binary={name}" for name in binary_only]
    if index and "/nightly/" in index:  # its triton is on no other index
        options += [f"--find-links={page}" for page in torch_index.triton_pages(index)]
    packages = _solve(purpose, needs, python, index, overrides, options, preferences)
    return tuple(_pin_of(package) for package in packages)


def _solve(
    purpose: str,
    needs: list[str],
    python: str,
    index: str | None,
    overrides: Sequence[str],
    options: Sequence[str],
    preferences: Preferences,
) -> list[dict[str, Any]]:
    """Run uv's resolver, and return the packages of the pylock.toml that it writes."""
    command = ["pip", "compile", "pyproject.toml", "--output-file", "pylock.toml"]
    command += ["--python", sys.executable, "--python-version", python]
    command += ["--python-platform", uv.PLATFORM, "--generate-hashes", "--no-header", *options]
    overrides_torch = any(override.startswith("torch=") for override in overrides)
    if index and overrides_torch:  # an override loses its index
        command.append(f"--find-links={index}/torch/")
    if preferences.refresh:
        command.append("--refresh")
    with tempfile.TemporaryDirectory(prefix="rlmatrix-") as scratch:
        folder = Path(scratch)
        # A project file, since only there can an index be made to serve torch and nothing else.
        (folder / "pyproject.toml").write_text(_pyproject(needs, index, overrides))
        # uv keeps what it can of the file that it is about to write.
        (folder / "pylock.toml").write_text(_pylock(preferences.preferred))
        uv.run(purpose, *command, cwd=folder)
        return list(tomli.loads((folder / "pylock.toml").read_text())["packages"])


def _pyproject(needs: list[str], index: str | None, overrides: Sequence[str]) -> str:
    text = f'[project]\nname = "stack"\nversion = "0"\ndependencies = {json.dumps(needs)}\n'
    if overrides:
        text += f"[tool.uv]\noverride-dependencies = {json.dumps(list(overrides))}\n"
    if index:
        text += '[tool.uv.sources]\ntorch = {index = "torch"}\n'
        text += f'[[tool.uv.index]]\nname = "torch"\nurl = {json.dumps(index)}\nexplicit = true\n'
    return text


def _pylock(versions: Mapping[str, str]) -> str:
    packages = ", ".join(
        f'{{name = "{name}", version = "{version}"}}' for name, version in versions.items()
    )
    return f'lock-version = "1.0"\ncreated-by = "rlmatrix"\npackages = [{packages}]\n'


def _pin_of(package: dict[str, Any]) -> Pin:
    name = package["name"]
    if "vcs" in package or "directory" in package:
        advice = "list that under `requires` too"
        raise Unavailable(f"a package asks for {name} by its URL; {advice}", "broken")
    archives = package.get("wheels") or [package.get("sdist") or package.get("archive", {})]
    hashes = {archive.get("hashes", {}).get("sha256") for archive in archives} - {None}
    if not hashes:  # PyTorch's index has at times listed none
        hashes = {downloads.sha256_of(archive.get("url", ""), name) for archive in archives}
    # PyTorch's index and many mirrors list no sizes, and the disk is planned from them.
    size = (
        archives[0].get("size")
        or downloads.size_of(archives[0].get("url", ""))
        or _USUAL_SIZE.get(name.partition("-")[0], 0)
    )
    return Pin(name, package["version"], tuple(sorted(hashes)), size)

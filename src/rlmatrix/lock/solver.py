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
class Leaning:
    """Which versions to take, where several would do."""

    preferred: Mapping[str, str] = field(default_factory=dict)  # else the newest
    asks_anew: bool = False  # whatever uv remembers of the index


def newest_release(
    requirement: str, python: str, index: str | None = None, leaning: Leaning = Leaning()
) -> str:
    """Of those that have a wheel. `index` serves torch, and the user's own index the rest."""
    options = ("--no-deps", "--only-binary=:all:")
    (package,) = _packages(
        f"find {requirement}", [requirement], python, index, (), options, leaning
    )
    return str(package["version"])


def pins_for(
    purpose: str,
    needs: list[str],
    python: str,
    index: str | None,
    overrides: Sequence[str],
    binary_only: Sequence[str] = (),
    leaning: Leaning = Leaning(),
) -> tuple[Pin, ...]:
    options = [f"--only-binary={name}" for name in binary_only]
    if index and "/nightly/" in index:  # its triton is on no other index
        options += [f"--find-links={page}" for page in torch_index.triton_pages(index)]
    return tuple(map(_pin, _packages(purpose, needs, python, index, overrides, options, leaning)))


def _packages(
    purpose: str,
    needs: list[str],
    python: str,
    index: str | None,
    overrides: Sequence[str],
    options: Sequence[str],
    leaning: Leaning,
) -> list[dict[str, Any]]:
    # A project file, since only there can an index be made to serve torch and nothing else.
    project = f'[project]\nname = "stack"\nversion = "0"\ndependencies = {json.dumps(needs)}\n'
    if overrides:
        project += f"[tool.uv]\noverride-dependencies = {json.dumps([*overrides])}\n"
    if index:
        project += '[tool.uv.sources]\ntorch = {index = "torch"}\n'
        project += (
            f'[[tool.uv.index]]\nname = "torch"\nurl = {json.dumps(index)}\nexplicit = true\n'
        )
    if index and any(
        each.startswith("torch=") for each in overrides
    ):  # an override loses its index
        options = [*options, f"--find-links={index}/torch/"]
    with tempfile.TemporaryDirectory(prefix="rlmatrix-") as scratch:
        folder = Path(scratch)
        (folder / "pyproject.toml").write_text(project)
        # uv keeps what it can of the file that it is about to write.
        earlier = (f'{{name = "{a}", version = "{b}"}}' for a, b in leaning.preferred.items())
        (folder / "pylock.toml").write_text(
            f'lock-version = "1.0"\ncreated-by = "rlmatrix"\npackages = [{", ".join(earlier)}]\n'
        )
        uv.run(
            purpose,
            *("pip", "compile", "pyproject.toml", "--output-file", "pylock.toml"),
            *("--python", sys.executable, "--python-version", python),
            *("--python-platform", uv.PLATFORM, "--generate-hashes", "--no-header"),
            *options,
            *["--refresh"] * leaning.asks_anew,
            cwd=folder,
        )
        return list(tomli.loads((folder / "pylock.toml").read_text())["packages"])


def _pin(package: dict[str, Any]) -> Pin:
    name, archives = package["name"], package.get("wheels")
    if "vcs" in package or "directory" in package:
        advice = "list that under `requires` too"
        raise Unavailable(f"a package asks for {name} by its URL; {advice}", "broken")
    archives = archives or [package.get("sdist") or package.get("archive", {})]
    hashes = {archive.get("hashes", {}).get("sha256") for archive in archives} - {None}
    # PyTorch's index has at times listed none.
    hashes = hashes or {downloads.sha256_of(each.get("url", ""), name) for each in archives}
    # PyTorch's index and many mirrors list no sizes, and the disk is planned from them.
    size = archives[0].get("size") or downloads.size_of(archives[0].get("url", ""))
    size = size or _USUAL_SIZE.get(name.partition("-")[0], 0)
    return Pin(name, package["version"], tuple(sorted(hashes)), size)

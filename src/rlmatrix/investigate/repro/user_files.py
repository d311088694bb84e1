"""Copies the user's files into an export, masked, and without those that are private."""

import filecmp
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rlmatrix.investigate.repro.private_files import base_of, private_among
from rlmatrix.lock import wheels
from rlmatrix.matrix import requirements
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.errors import BadInput
from rlmatrix.model.request import Request
from rlmatrix.plan import projects
from rlmatrix.plan.plan import Plan
from rlmatrix.run.cell import Cell
from rlmatrix.system import paths
from rlmatrix.system.privacy import Mask


@dataclass
class Inventory:
    """What became of the user's files, by their paths in the export."""

    taken: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # each with the reason


def copy_into(export: Path, plan: Plan, cell: Cell, request: Request) -> Inventory:
    """Copy the workload's files and the packages that no index has."""
    inventory = Inventory()
    private = _private_work(plan.source, cell, request)
    for name, path in request.files.items():
        _copy(path, export, f"trial/work/{name}", private.get(name), cell.mask, inventory)
    private_sources = dict(_private_sources(plan, cell))
    for name, path in request.packages.items():
        reason = _reason_by_content(path, private_sources)
        _copy(path, export, f"trial/site-packages/{name}", reason, cell.mask, inventory)
    for pin in cell.lock.stored.pins:
        if pin.is_in_cache:
            wheel = wheels.of_pin(pin)
            reason = _reason_by_name(wheel, private_sources)
            _copy(wheel, export, f"packages/{wheel.name}", reason, cell.mask, inventory)
    return inventory


def _reason_by_content(built: Path, private_sources: dict[Path, str]) -> str | None:
    """Return why a file of a built package is private, if it is.

    A build leaves no trace of where a file came from, so it is known by its content.
    """
    for source, reason in private_sources.items():
        if filecmp.cmp(source, built, shallow=False):
            return reason
    return None


def _reason_by_name(wheel: Path, private_sources: dict[Path, str]) -> str | None:
    """Return why a wheel in the cache is private, if it is."""
    for source, reason in private_sources.items():
        if source.name == wheel.name:
            return reason
    return None


def _private_work(source: MatrixFile, cell: Cell, request: Request) -> dict[str, str]:
    """Return the workload's private files by name, each with the reason.

    Raises BadInput if the command names one that is Python, since it cannot run without that.
    """
    folders = [source.folder]
    if cell.scenario.in_repo:
        folders += {base_of(name, path) for name, path in request.files.items()}
    private = private_among(request.files, folders)
    for word in request.arguments:
        name = word.removeprefix("./").partition("::")[0]
        if name in private and name.endswith(".py"):
            raise BadInput(
                f"{name} cannot be exported, since {private[name]}. "
                "Copy it into the project, or have git track it with `git add --force`."
            )
    return private


def _private_sources(plan: Plan, cell: Cell) -> Iterator[tuple[Path, str]]:
    """Yield the private files among the local wheels and projects, each with the reason."""
    locations = []
    for requirement in cell.scenario.requires:
        direct = requirements.direct(requirement)
        if direct and not direct.is_remote:
            locations.append(direct.place)
    locations += plan.stacks[0].wanted.sources.values()
    for location in locations:
        path = paths.source_folder(location, plan.source.folder)
        if path.is_dir():
            named = {name: path / name for name in projects.files_in(path, plan.source)}
            folders = [path, plan.source.folder]
        else:
            named = {path.name: path} if path.is_file() else {}
            folders = [plan.source.folder]
        for name, reason in private_among(named, folders).items():
            if named[name].stat().st_size:  # any empty file would look like an empty one
                yield named[name], reason


def _copy(
    path: Path, export: Path, name: str, why_private: str | None, mask: Mask, inventory: Inventory
) -> None:
    """Copy a file into the export with its secrets masked, or leave it out, and note which."""
    if why_private:
        inventory.left_out[name] = why_private
        return
    text = path.read_bytes().decode(errors="surrogateescape")
    is_text = "\0" not in text
    if is_text:
        masked = mask.paths_in(mask.credentials_in(text, is_code=path.suffix == ".py"))
    elif mask.finds_a_secret_in(text):
        inventory.left_out[name] = "it holds a credential, and is not text"
        return
    else:
        masked = text
    copy = export / name
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(masked.encode(errors="surrogateescape"))
    shutil.copymode(path, copy)
    inventory.taken.append(name)
    if masked != text:
        inventory.masked.append(name)

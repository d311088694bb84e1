"""A scenario with its defaults filled in and its files found."""

import functools
import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmatrix import files, harness
from rlmatrix.errors import BadInput
from rlmatrix.matrix.builtins import BUILTINS, Builtin
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import Limits, ScenarioEntry

_DEFAULTS = {"trials": 3, "timeout": 600.0, "memory": None, "shm": 2**30, "descriptors": None}
_MAX_FILE_BYTES = 2**30
_SCRIPT_PROCESSES = 2  # a guess, for scheduling only


@dataclass(frozen=True)
class Scenario:
    name: str
    entry: ScenarioEntry
    builtin: Builtin | None
    # The script first, by the names that they have in the trial's working folder.
    files: dict[str, Path]
    env: dict[str, str]
    trials: int
    timeout: float
    memory: int | None
    shm: int
    descriptors: int | None

    @property
    def expect(self) -> str | None:
        # A preset's expectation does not survive a change to what causes it.
        if self.builtin and not self.builtin.preset.keys() & self.entry.settings.keys():
            return self.entry.expect or self.builtin.expect
        return self.entry.expect

    def settings(self, simulated: bool) -> dict[str, Any]:
        if not self.builtin:
            return {}
        return self.builtin.settings(self.entry.settings, simulated).model_dump()

    def processes(self, simulated: bool) -> int:
        if not self.builtin:
            return _SCRIPT_PROCESSES
        return self.builtin.settings(self.entry.settings, simulated).processes

    @functools.cached_property
    def code_digest(self) -> str:
        if not self.builtin:
            return files.digest_of_files(self.files.items())
        names = [f"scenarios/{name}" for name in (self.builtin.module, "common", "compat")]
        names += ["ballast"] if "room" in self.builtin.model.model_fields else []
        return harness.digest_of(*names)

    def copied_to(self, folder: Path) -> "Scenario":
        """With its files as they are now, so that an edit during the run reaches no trial."""
        for name, path in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / name)
        return replace(self, files={name: folder / name for name in self.files})


def from_matrix(source: MatrixFile, name: str) -> Scenario:
    entry = source.matrix.scenarios.get(name, ScenarioEntry())
    if not entry.script:
        return _with_defaults(name, entry, {}, source.matrix.defaults)
    given: dict[tuple[str | int, ...], str] = {("script",): entry.script}
    given.update({("files", index): text for index, text in enumerate(entry.files)})
    found = []
    for where, text in given.items():
        path = Path(os.path.abspath(source.folder / os.path.expanduser(text)))
        if not (os.path.isfile(path) if where == ("script",) else os.path.exists(path)):
            raise source.problem(f"no such file: {text}", "scenarios", name, *where)
        found.append(path)
    try:
        named = _name_files(found, source.folder)
    except BadInput as error:
        raise source.problem(str(error), "scenarios", name, "files") from None
    return _with_defaults(name, entry, named, source.matrix.defaults)


def from_script(script: Path, defaults: Limits) -> Scenario:
    if not script.is_file():
        raise BadInput(f"{script}: no such script")
    name = re.sub(r"[^\w.-]+", "-", script.stem, flags=re.ASCII).strip("-._")[:57] or "script"
    name += "-script" if name in BUILTINS else ""
    entry = ScenarioEntry(script=str(script))
    return _with_defaults(name, entry, {script.name: script.absolute()}, defaults)


def _with_defaults(
    name: str, entry: ScenarioEntry, named: dict[str, Path], defaults: Limits
) -> Scenario:
    limits: dict[str, Any] = {
        key: getattr(entry, key) or getattr(defaults, key) or value
        for key, value in _DEFAULTS.items()
    }
    builtin = None if entry.script else BUILTINS[entry.use or name]
    return Scenario(name, entry, builtin, named, {**defaults.env, **entry.env}, **limits)


def _name_files(given: list[Path], matrix_folder: Path) -> dict[str, Path]:
    """The files keep their places relative to the matrix, or else to each other."""
    base = Path(os.path.abspath(matrix_folder))
    if not all(path.is_relative_to(base) for path in given):
        base = Path(os.path.commonpath([path.parent for path in given]))
    named, total = {}, 0
    try:
        for path in (each for root in given for each in files.files_under(root)):
            named[str(path.relative_to(base))] = path
            total += path.stat().st_size
            if total > _MAX_FILE_BYTES:
                raise BadInput("these files pass the limit of 1 GiB, and every trial gets a copy")
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}") from None
    return named

"""The folder of locks, backed by those that ship with rlmatrix."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from rlmatrix import files, paths
from rlmatrix.errors import BadInput
from rlmatrix.lock import lockfile
from rlmatrix.lock.lockfile import Lock
from rlmatrix.stack import Stack

_ROWS = "rows.json"


def name_of(stack: Stack) -> str:
    def part(name: str, version: str | None) -> str:
        return (
            f"-{name}{files.digest(version) if name in stack.sources else version}"
            if version
            else ""
        )

    packages = part("torchrl", stack.torchrl) + part("tensordict", stack.tensordict)
    return f"torch{stack.torch}-{stack.cuda}{packages}-py{stack.python}{'-forced' * stack.force}"


class LockStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @functools.cached_property
    def _paths(self) -> dict[str, Path]:
        folders = [each for each in (paths.IMAGES / "locks", self.folder) if os.path.isdir(each)]
        return {path.stem: path for folder in folders for path in folder.glob("*.txt")}

    def find(self, wanted: Stack, suffix: str = "") -> Lock | None:
        path = self._paths.get(name_of(wanted) + suffix)
        try:
            return lockfile.parse(path.read_text(errors="replace")) if path else None
        except ValueError as error:
            raise BadInput(f"{path}:{error}. Delete the file to lock the stack again.") from None

    def settled(self, wanted: Stack) -> Stack | None:
        lock = self.find(wanted)
        return lock.stack if lock else None

    def save(self, wanted: Stack, lock: Lock, suffix: str = "") -> None:
        path = self.folder / f"{name_of(wanted)}{suffix}.txt"
        files.write_atomically(path, lock.to_text())
        self._paths[path.stem] = path

    def is_own(self, wanted: Stack) -> bool:
        return (self.folder / f"{name_of(wanted)}.txt").exists()

    @functools.cached_property
    def _rows(self) -> dict[str, Stack]:
        return self._read_rows()

    def _read_rows(self) -> dict[str, Stack]:
        path = self.folder / _ROWS
        try:
            rows = json.loads(path.read_text()) if os.path.exists(path) else {}
            return {
                typed: Stack(torch, cuda, torchrl, tensordict, python, force)
                for typed, (torch, cuda, torchrl, tensordict, python, force) in rows.items()
            }
        except (ValueError, TypeError, AttributeError):
            raise BadInput(f"{path} is damaged. Restore it, or delete it.") from None

    def pinned(self, typed: Stack) -> Stack | None:
        """What a loose row meant when it was locked, whatever the catalog says now."""
        wanted = self._rows.get(name_of(typed))
        return wanted if wanted and name_of(wanted) in self._paths else None

    def pin(self, rows: Sequence[Stack], wanted: Stack) -> None:
        loose = {name_of(row): wanted for row in rows if wanted not in (row, self.pinned(row))}
        if not loose:
            return
        with FileLock(paths.cache() / "rows.lock"):
            self._rows.update({**self._read_rows(), **loose})
            lines = [
                f"{json.dumps(typed)}: {json.dumps([*stack.as_json().values(), stack.force])}"
                for typed, stack in sorted(self._rows.items())
            ]
            files.write_atomically(self.folder / _ROWS, "{\n" + ",\n".join(lines) + "\n}\n")

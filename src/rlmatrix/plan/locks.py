"""The folder of locks, backed by those that ship with rlmatrix."""

import functools
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from rlmatrix.model.digest import digest
from rlmatrix.model.errors import BadInput
from rlmatrix.model.lock import Lock, parse_lock
from rlmatrix.model.stack import CORE_AXES, Stack
from rlmatrix.model.versions import natural
from rlmatrix.system import files, paths

_ROWS = "rows.json"
_PLAIN, _LONGEST_PACKAGES = re.compile(r"\w[\w.+]*"), 80


def name_of(stack: Stack) -> str:
    """For a file. What no file's name could hold, a path or a specifier, is a digest."""

    def part(name: str, version: str | None) -> str:
        if not version:
            return ""
        return f"-{name}{version if _PLAIN.fullmatch(version) else digest(version)}"

    torchrl = part("torchrl", stack.torchrl) + part("tensordict", stack.tensordict)
    others = "".join(part(*each) for each in stack.packages.items())
    others = others if len(others) <= _LONGEST_PACKAGES else f"-{digest(others)}"
    forced = "-forced" * stack.force
    return f"torch{stack.torch}-{stack.cuda}{torchrl}-py{stack.python}{others}{forced}"


class LockStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.just_settled: dict[Stack, Stack] = {}  # a source's lock is not in this folder

    @functools.cached_property
    def _paths(self) -> dict[str, Path]:
        folders = [each for each in (paths.IMAGES / "locks", self.folder) if os.path.isdir(each)]
        return {path.stem: path for folder in folders for path in folder.glob("*.txt")}

    def find(self, wanted: Stack, suffix: str = "") -> Lock | None:
        return self._read(name_of(wanted) + suffix)

    def _read(self, name: str) -> Lock | None:
        path = self._paths.get(name)
        try:
            return parse_lock(path.read_text(errors="replace")) if path else None
        except ValueError as error:
            raise BadInput(f"{path}:{error}. Delete the file to lock the stack again.") from None

    def nearest(self, wanted: Stack) -> Lock:
        """Return a stored lock of the same torch if there is one, or else of the newest."""
        same_torch = [name for name in self._paths if name.startswith(f"torch{wanted.torch}-")]
        lock = self._read(max(same_torch or self._paths, key=natural))
        assert lock  # some ship with rlmatrix
        return lock

    def versions_beside(self, wanted: Stack) -> dict[str, str]:
        """Of the packages that are no axis, in a lock with the same torch and Python."""
        alike = re.compile(
            rf"torch{re.escape(wanted.torch)}-{wanted.cuda}-.*-py{re.escape(wanted.python)}(-|$)"
        )
        # One that holds another package back must not pass that on, and has a longer name.
        name = min(filter(alike.match, sorted(self._paths)), key=len, default=None)
        lock = self._read(name or "")
        pins = lock.pins if lock and not lock.stack.packages.keys() - wanted.keys() else ()
        return {pin.name: pin.version for pin in pins if pin.name not in wanted and not pin.extra}

    def settled(self, wanted: Stack) -> Stack | None:
        lock = self.find(wanted)
        return lock.stack if lock else self.just_settled.get(wanted)

    def save(self, wanted: Stack, lock: Lock, suffix: str = "") -> None:
        path = self.folder / f"{name_of(wanted)}{suffix}.txt"
        files.write_atomically(path, lock.to_text())
        self._paths[path.stem] = path

    def is_own(self, wanted: Stack, suffix: str = "") -> bool:
        return (self.folder / f"{name_of(wanted)}{suffix}.txt").exists()

    @functools.cached_property
    def _rows(self) -> dict[str, Stack]:
        return self._read_rows()

    def _read_rows(self) -> dict[str, Stack]:
        path = self.folder / _ROWS
        try:
            rows = json.loads(path.read_text()) if os.path.exists(path) else {}
            return {typed: Stack.of(*core).forced(force) for typed, (*core, force) in rows.items()}
        except (ValueError, TypeError, AttributeError):
            raise BadInput(f"{path} is damaged. Restore it, or delete it.") from None

    def pinned(self, typed: Stack) -> Stack | None:
        """What a loose row meant when it was locked, whatever the catalog says now."""
        wanted = self._rows.get(name_of(typed)) if self._rows else None
        wanted = wanted and wanted.with_(**typed.packages)  # the catalog knows none of these
        return wanted if wanted and name_of(wanted) in self._paths else None

    def pin(self, rows: Sequence[Stack], wanted: Stack) -> None:
        loose = {name_of(row): wanted for row in rows if wanted not in (row, self.pinned(row))}
        if not loose:
            return
        with FileLock(paths.cache() / "rows.lock"):
            self._rows.update({**self._read_rows(), **loose})
            lines = [
                f"{json.dumps(typed)}: {json.dumps([*map(stack.get, CORE_AXES), stack.force])}"
                for typed, stack in sorted(self._rows.items())
            ]
            files.write_atomically(self.folder / _ROWS, "{\n" + ",\n".join(lines) + "\n}\n")

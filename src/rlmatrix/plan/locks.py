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
from rlmatrix.model.versions import natural_key
from rlmatrix.system import files, paths

_ROWS = "rows.json"
_PLAIN_VERSION = re.compile(r"\w[\w.+]*")
_LONGEST_PACKAGES = 80  # characters of a file's name


def name_of(stack: Stack) -> str:
    """Return a stack's name for a file. A path or a specifier in it becomes a digest."""

    def part(name: str, version: str | None) -> str:
        if not version:
            return ""
        return f"-{name}{version if _PLAIN_VERSION.fullmatch(version) else digest(version)}"

    torchrl = part("torchrl", stack.torchrl) + part("tensordict", stack.tensordict)
    packages = "".join(part(name, version) for name, version in stack.packages.items())
    if len(packages) > _LONGEST_PACKAGES:
        packages = f"-{digest(packages)}"
    forced = "-forced" if stack.force else ""
    return f"torch{stack.torch}-{stack.cuda}{torchrl}-py{stack.python}{packages}{forced}"


class LockStore:
    """The locks of a matrix, and its record of the stack that each loose row meant."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.just_settled: dict[Stack, Stack] = {}  # a source's lock is not in this folder

    @functools.cached_property
    def _paths(self) -> dict[str, Path]:
        """Each lock's file, by its name. The matrix's own win over those that ship."""
        by_name = {}
        for folder in (paths.IMAGES / "locks", self.folder):
            if os.path.isdir(folder):
                for path in folder.glob("*.txt"):
                    by_name[path.stem] = path
        return by_name

    def find(self, wanted: Stack, suffix: str = "") -> Lock | None:
        """Return the stack's stored lock, or None if it has none."""
        return self._read(name_of(wanted) + suffix)

    def _read(self, name: str) -> Lock | None:
        path = self._paths.get(name)
        if not path:
            return None
        try:
            return parse_lock(path.read_text(errors="replace"))
        except ValueError as error:
            raise BadInput(f"{path}:{error}. Delete the file to lock the stack again.") from None

    def nearest(self, wanted: Stack) -> Lock:
        """Return a stored lock of the same torch if there is one, or else of the newest."""
        same_torch = [name for name in self._paths if name.startswith(f"torch{wanted.torch}-")]
        lock = self._read(max(same_torch or self._paths, key=natural_key))
        assert lock  # some ship with rlmatrix
        return lock

    def versions_beside(self, wanted: Stack) -> dict[str, str]:
        """Return the versions of what is no axis, from a lock with the same torch and Python."""
        same_torch_and_python = re.compile(
            rf"torch{re.escape(wanted.torch)}-{wanted.cuda}-.*-py{re.escape(wanted.python)}(-|$)"
        )
        names = [name for name in sorted(self._paths) if same_torch_and_python.match(name)]
        # One that holds another package back must not pass that on, and has a longer name.
        lock = self._read(min(names, key=len)) if names else None
        if not lock or lock.stack.packages.keys() - wanted.keys():
            return {}
        return {
            pin.name: pin.version for pin in lock.pins if pin.name not in wanted and not pin.extra
        }

    def settled(self, wanted: Stack) -> Stack | None:
        """Return the stack with the versions that its lock gave it, or None if it has no lock."""
        lock = self.find(wanted)
        return lock.stack if lock else self.just_settled.get(wanted)

    def save(self, wanted: Stack, lock: Lock, suffix: str = "") -> None:
        path = self.folder / f"{name_of(wanted)}{suffix}.txt"
        files.write_atomically(path, lock.to_text())
        self._paths[path.stem] = path

    def is_own(self, wanted: Stack, suffix: str = "") -> bool:
        """Whether the stack's lock is in the matrix's folder, rather than shipped or absent."""
        return (self.folder / f"{name_of(wanted)}{suffix}.txt").exists()

    @functools.cached_property
    def _rows(self) -> dict[str, Stack]:
        return self._read_rows()

    def _read_rows(self) -> dict[str, Stack]:
        path = self.folder / _ROWS
        try:
            rows = json.loads(path.read_text()) if os.path.exists(path) else {}
            return {
                typed: Stack.of(*core).forced(force=force) for typed, (*core, force) in rows.items()
            }
        except (ValueError, TypeError, AttributeError):
            raise BadInput(f"{path} is damaged. Restore it, or delete it.") from None

    def pinned(self, typed: Stack) -> Stack | None:
        """Return what a loose row meant when it was locked, whatever the catalog says now."""
        if not self._rows:
            return None
        core = self._rows.get(name_of(typed))
        if not core:
            return None
        wanted = core.with_(**typed.packages)  # the catalog knows none of these
        return wanted if name_of(wanted) in self._paths else None

    def pin(self, rows: Sequence[Stack], wanted: Stack) -> None:
        """Record that these rows mean this stack, for those that do not say so already."""
        loose = {name_of(row): wanted for row in rows if wanted not in (row, self.pinned(row))}
        if not loose:
            return
        with FileLock(paths.cache() / "rows.lock"):
            self._rows.update({**self._read_rows(), **loose})
            lines = []
            for typed, stack in sorted(self._rows.items()):
                core = [stack.get(axis) for axis in CORE_AXES]
                lines.append(f"{json.dumps(typed)}: {json.dumps([*core, stack.force])}")
            files.write_atomically(self.folder / _ROWS, "{\n" + ",\n".join(lines) + "\n}\n")

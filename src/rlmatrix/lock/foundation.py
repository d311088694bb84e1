"""Pins what stacks stand on: the build of each Python, and the base image.

One file serves all the locks of a folder. So stacks differ only by their axes, and share layers.
"""

import json
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from rlmatrix.lock import python
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.errors import BadInput
from rlmatrix.system import files, paths

_NAME = "foundation.json"
_PINS = TypeAdapter(dict[str, str])


def pinned(
    source: MatrixFile, name: str, obtain: Callable[[str | None], str], anew: bool = False
) -> str:
    """`obtain` is given the pin, if there is one, and returns the build that it could get."""
    with _exclusive():
        pins = {path: _read(path) for path in _files(source)}
        known = next((each[name] for each in pins.values() if name in each), None)
        found = obtain(None if anew else known)
        for path, each in pins.items():
            if anew or name not in each:
                _write(path, {**each, name: found})
        return found


def python_build(source: MatrixFile, version: str, anew: bool = False) -> str:
    def obtain(pin: str | None) -> str:
        return pin or python.newest(version, source.mirrors.conda)

    return pinned(source, f"python {version}", obtain, anew)


def unpin_base(source: MatrixFile) -> None:
    """Only an engine can fetch one, so the next build pins it."""
    with _exclusive():
        for path in _files(source):
            if (pins := _read(path)).pop(source.matrix.base_image, None):
                _write(path, pins)


def _exclusive() -> FileLock:
    return FileLock(paths.cache("locking") / "foundation.lock")


def _files(source: MatrixFile) -> list[Path]:
    """A folder without a pin takes the cache's, whose layers it then shares."""
    folders = (source.folder / source.matrix.locks, paths.cache("base"))
    return [folder / _NAME for folder in folders if folder.is_dir()]


def _read(path: Path) -> dict[str, str]:
    try:
        return _PINS.validate_json(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise BadInput(f"{path} is damaged. Restore it, or delete it.") from None


def _write(path: Path, pins: dict[str, str]) -> None:
    files.write_atomically(path, json.dumps(pins, indent=1, sort_keys=True) + "\n")

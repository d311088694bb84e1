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


def pinned(source: MatrixFile, name: str, obtain: Callable[[str | None], str]) -> str:
    """`obtain` is given the pin, if there is one, and returns the build that it could get."""
    with FileLock(paths.cache("locking") / "foundation.lock"):
        pins = {path: _read(path) for path in _files(source)}
        found = obtain(next((each[name] for each in pins.values() if name in each), None))
        for path, each in pins.items():
            if name not in each:
                _write(path, {**each, name: found})
        return found


def python_build(source: MatrixFile, version: str) -> str:
    channel = source.mirrors.conda
    return pinned(source, f"python {version}", lambda pin: pin or python.newest(version, channel))


def unpin(source: MatrixFile) -> None:
    for path in _files(source):
        path.unlink(missing_ok=True)


def _files(source: MatrixFile) -> list[Path]:
    """A folder without a pin takes this machine's last, whose layers it then shares."""
    folders = (source.folder / source.matrix.locks, paths.cache("base"))
    return [folder / _NAME for folder in folders if folder.is_dir()]


def _read(path: Path) -> dict[str, str]:
    try:
        return _PINS.validate_json(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise BadInput(f"{path} is damaged. Restore it, or delete it.") from None


def _write(path: Path, pins: dict[str, str]) -> None:
    files.write_atomically(path, json.dumps(pins, indent=1, sort_keys=True) + "\n")

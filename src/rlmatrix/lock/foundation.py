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


def obtain_pinned(
    source: MatrixFile, name: str, obtain: Callable[[str | None], str], *, anew: bool = False
) -> str:
    """Return the build of `name` to use, and pin it in each file that has no pin for it.

    `obtain` is given the pin, if there is one, and returns the build that it could get.
    With `anew`, the pins that there are get ignored and replaced.
    """
    with _exclusive():
        pins_by_file = {path: _read(path) for path in _files(source)}
        known = [pins[name] for pins in pins_by_file.values() if name in pins]
        build = obtain(known[0] if known and not anew else None)
        for path, pins in pins_by_file.items():
            if anew or name not in pins:
                _write(path, {**pins, name: build})
        return build


def python_build(source: MatrixFile, version: str, *, anew: bool = False) -> str:
    """Return the pinned build of a Python version. Without a pin, or `anew`, pin the newest."""

    def obtain(pin: str | None) -> str:
        return pin or python.newest_build(version, source.mirrors.conda)

    return obtain_pinned(source, f"python {version}", obtain, anew=anew)


def unpin_base(source: MatrixFile) -> None:
    """Drop the base image's pin. Only an engine can fetch a base, so the next build pins it."""
    with _exclusive():
        for path in _files(source):
            pins = _read(path)
            if pins.pop(source.matrix.base_image, None):
                _write(path, pins)


def _exclusive() -> FileLock:
    return FileLock(paths.cache("locking") / "foundation.lock")


def _files(source: MatrixFile) -> list[Path]:
    """Return the files of pins, the matrix's first.

    A folder without a pin takes the cache's, whose layers it then shares.
    """
    folders = (source.folder / source.matrix.locks, paths.cache("base"))
    return [folder / _NAME for folder in folders if folder.is_dir()]


def _read(path: Path) -> dict[str, str]:
    try:
        return _PINS.validate_json(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise BadInput(f"{path} is damaged. Restore it, or delete it.") from None


def _write(path: Path, pins: dict[str, str]) -> None:
    files.write_atomically(path, json.dumps(pins, indent=1, sort_keys=True) + "\n")

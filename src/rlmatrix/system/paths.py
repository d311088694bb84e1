"""Where the cache and the files that ship with rlmatrix are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds these inside the package; a checkout has them at its root.
_BUNDLE = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]
HARNESS = _BUNDLE / "harness"
IMAGES = _BUNDLE / "images"
RESULTS = _BUNDLE / "results"
BUGS = _BUNDLE / "bugs"


def cache(*parts: str) -> Path:
    """Return a folder of the cache, and make it if need be."""
    if given := os.environ.get("RLMATRIX_CACHE"):
        root = _cache_in(Path(given).expanduser().resolve())
    else:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        root = (usual / "rlmatrix").expanduser().resolve()
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _cache_in(given: Path) -> Path:
    """Return the folder itself, unless it holds other things, which cleaning must not touch."""
    marker = given / "sessions.lock"  # every cache has one
    if marker.exists():
        return given
    given.mkdir(parents=True, exist_ok=True)
    holds_other_things = bool(set(given.iterdir()) - {marker})
    if holds_other_things and not marker.exists():  # another process may have just made it a cache
        return given / "rlmatrix"
    marker.touch()
    return given


def source_folder(typed: str, base: Path) -> Path:
    """Return the path that a user typed, which starts from `base` if it is relative."""
    return base / os.path.expanduser(typed)

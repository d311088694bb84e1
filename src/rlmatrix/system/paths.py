"""Where the cache and the files that ship with rlmatrix are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel holds these inside the package; a checkout has them at its root.
_BUNDLE = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]
HARNESS = _BUNDLE / "harness"
IMAGES = _BUNDLE / "images"
RESULTS = _BUNDLE / "results"


def cache(*parts: str) -> Path:
    """A folder of the cache, which is made if need be."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rlmatrix"
    folder = Path(os.environ.get("RLMATRIX_CACHE") or default).expanduser().resolve()
    folder = folder.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def source_folder(typed: str, base: Path) -> Path:
    return base / os.path.expanduser(typed)

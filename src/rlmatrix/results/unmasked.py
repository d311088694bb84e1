"""Keeps the true values of masked settings in the user's own cache, so that `repro` can use them.

They are not in the results folder, which people upload. Values from `pass_env` never come here.
"""

import json
from pathlib import Path
from typing import Any

from rlmatrix.model.digest import digest
from rlmatrix.model.setup import Setup
from rlmatrix.system import files, paths


def keep(stored: Setup, settings: dict[str, Any]) -> None:
    """Remember the settings that a stored setup stands for, if masking changed them."""
    if settings != stored.settings:
        path = _path_for(stored)
        path.parent.chmod(0o700)
        files.write_atomically(path, json.dumps(settings))


def settings_of(stored: Setup) -> dict[str, Any] | None:
    """Return what `keep` was given for this setup, if that was on this machine."""
    path = _path_for(stored)
    return dict(json.loads(path.read_bytes())) if path.exists() else None


def _path_for(stored: Setup) -> Path:
    key = digest(str(Path.cwd()), stored.work, stored.code, stored.settings)
    return paths.cache("settings") / f"{key}.json"

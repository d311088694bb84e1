"""The sitecustomize of a build's environment, which makes setuptools reuse its extensions.

RLMATRIX_COMPILED is a folder for one torch and one state of the native sources. Within it, an
extension is known by all that setup.py says of it.
"""

import hashlib
import importlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any

_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")


def _key(extension: Any) -> str:
    settings = {**vars(extension), "sources": sorted(extension.sources)}
    variables = [os.environ.get(name) for name in _VARIABLES]
    text = repr([sorted(settings.items()), *variables])
    # Each build has a folder of its own, which holds both the source and this environment.
    return hashlib.sha256(text.replace(os.path.dirname(sys.prefix), "").encode()).hexdigest()


def _install(folder: Path) -> None:
    command = importlib.import_module("setuptools.command.build_ext").build_ext
    build = command.build_extension

    def build_or_reuse(self: Any, extension: Any) -> None:
        kept = folder / _key(extension)
        target = Path(self.get_ext_fullpath(extension.name))
        if kept.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(kept, target)
            return
        build(self, extension)
        if target.exists():
            partial = f"{kept}.{os.getpid()}"
            shutil.copy(target, partial)
            os.replace(partial, kept)

    command.build_extension = build_or_reuse


if _folder := os.environ.get("RLMATRIX_COMPILED"):
    _install(Path(_folder))

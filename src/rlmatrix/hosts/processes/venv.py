"""The store for machines without Docker: a uv environment for each stack."""

import json
import math
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rlmatrix.hosts import identity
from rlmatrix.hosts.host import Launcher, Store, Stored
from rlmatrix.hosts.processes import loader_path
from rlmatrix.image.layers import unpacked_size
from rlmatrix.lock import foundation, python, torch_index, uv
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.plan.locks import name_of
from rlmatrix.system import files, paths, progress
from rlmatrix.system.session import Session

# Where the driver is and which cards may be used. The rest stays out, as it would of a container.
_INHERITED = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
_PARTS = "parts.json"
_PYTHON_SIZE = 400_000_000
_UNPINNED = "unpinned"


def bare_environment(interpreter: str) -> dict[str, str]:
    """Return the few variables that a trial in a uv environment starts with."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if libraries := loader_path.inherited(inherited.pop("LD_LIBRARY_PATH", "")):
        inherited["LD_LIBRARY_PATH"] = libraries
    path = f"{Path(interpreter).parent}:{os.environ.get('PATH', os.defpath)}"
    return {"PATH": path, "LANG": "C.UTF-8", "USER": "trial", **inherited}


class _Python(NamedTuple):
    build: str
    for_uv: str | Path  # the interpreter, or a version for uv to find


class VenvStore(Store):
    """Keeps stacks in the cache, where `checker` imports them once they are built.

    A handle is the path of an environment's interpreter.
    """

    def __init__(self, checker: Launcher, session: Session, source: MatrixFile) -> None:
        self._checker = checker
        self._session = session
        self._source = source
        self._pythons: dict[str, _Python] = {}

    def _python(self, version: str) -> _Python:
        """Return the pinned Python, or an unpinned one if that cannot be had."""
        if version not in self._pythons:
            try:
                build = foundation.python_build(self._source, version)
                path = python.interpreter(build, self._source.mirrors.conda)
                self._pythons[version] = _Python(build, path)
            except Unavailable as error:
                progress.say(f"{error.with_log}; using a Python that is installed, or uv's own")
                self._pythons[version] = _Python(_UNPINNED, version)
        return self._pythons[version]

    def _folder(self, lock: Lock) -> Path:
        key = digest(lock.stored.digest, lock.python_build)[:10]
        return paths.cache("venvs") / f"{name_of(lock.stored.stack)}-{key}"

    def with_foundation(self, lock: Lock) -> Lock:
        return replace(lock, python_build=self._python(lock.stack.python).build)

    def handle(self, lock: Lock) -> str:
        return str(self._folder(lock) / "bin/python")

    def has(self, lock: Lock) -> bool:
        return files.is_complete(self._folder(lock)) and os.path.exists(self.handle(lock))

    def extension_error(self, lock: Lock) -> str | None:
        return identity.extension_error(self._checker, self.handle(lock), lock)

    def build(self, lock: Lock) -> None:
        def fill(folder: Path) -> None:
            index = torch_index.url_for(lock.pins, self._source.mirrors.torch, lock.stack)
            options = ("--no-project", "--python", self._python(lock.stack.python).for_uv, folder)
            variables = {"UV_PYTHON_INSTALL_DIR": str(paths.cache("python", "uv"))}
            with tempfile.TemporaryDirectory(dir=self._session.folder) as name:
                scratch = Path(name)
                uv.run("make an environment", "venv", *options, cwd=scratch, **variables)
                interpreter = folder / "bin/python"
                uv.install(lock.stored.pins, interpreter, index, scratch, "--compile-bytecode")
            identity.verify(self._checker, self.handle(lock), lock)
            (folder / _PARTS).write_text(json.dumps(self.parts(lock)))

        self.remove(self.handle(lock))
        files.make_once(self._folder(lock), fill)

    def parts(self, lock: Lock) -> dict[str, int]:
        """Return a part for each wheel, since environments share wheels through hard links."""
        return {digest(pin.hashes): unpacked_size((pin,)) for pin in lock.stored.pins}

    def space_to_build(self, lock: Lock) -> int:
        shared = self._parts_in_uv_cache()
        missing = [size for key, size in self.parts(lock).items() if key not in shared]
        return _PYTHON_SIZE + sum(missing)

    def _parts_in_uv_cache(self) -> set[str]:
        # A wheel is shared through uv's cache, so not with environments older than that.
        marker = paths.cache("uv") / "CACHEDIR.TAG"
        cache_made_at = marker.stat().st_mtime if marker.exists() else math.inf
        parts: set[str] = set()
        for environment in self.stored():
            folder = Path(environment.handle).parents[1]
            if environment.parts and folder.stat().st_mtime >= cache_made_at:
                parts.update(environment.parts)
        return parts

    def stored(self) -> list[Stored]:
        environments = []
        for folder in paths.cache("venvs").iterdir():
            if not folder.is_dir():
                continue
            parts = json.loads((folder / _PARTS).read_text()) if files.is_complete(folder) else {}
            environments.append(Stored(str(folder / "bin/python"), parts))
        return environments

    def remove(self, handle: str) -> None:
        folder = Path(handle).parents[1]
        (folder / ".complete").unlink(missing_ok=True)
        files.remove_tree(folder)

"""The store for machines without Docker: a uv environment for each stack."""

import json
import math
import os
import tempfile
from dataclasses import replace
from pathlib import Path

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
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if libraries := loader_path.inherited(inherited.pop("LD_LIBRARY_PATH", "")):
        inherited["LD_LIBRARY_PATH"] = libraries
    path = f"{Path(interpreter).parent}:{os.environ.get('PATH', os.defpath)}"
    return {"PATH": path, "LANG": "C.UTF-8", "USER": "trial", **inherited}


class VenvStore(Store):
    def __init__(self, checker: Launcher, session: Session, source: MatrixFile) -> None:
        self._checker, self._session, self._source = checker, session, source
        self._interpreters: dict[str, tuple[str, str | Path]] = {}

    def _interpreter(self, version: str) -> tuple[str, str | Path]:
        """Its build, and what uv is told."""
        if version not in self._interpreters:
            try:
                build = foundation.python_build(self._source, version)
                path = python.interpreter(build, self._source.mirrors.conda)
                self._interpreters[version] = build, path
            except Unavailable as error:
                progress.say(f"{error.with_log}; using a Python that is installed, or uv's own")
                self._interpreters[version] = _UNPINNED, version
        return self._interpreters[version]

    def _folder(self, lock: Lock) -> Path:
        key = digest(lock.stored.digest, lock.python_build)[:10]
        return paths.cache("venvs") / f"{name_of(lock.stored.stack)}-{key}"

    def ground(self, lock: Lock) -> Lock:
        return replace(lock, python_build=self._interpreter(lock.stack.python)[0])

    def handle(self, lock: Lock) -> str:
        return str(self._folder(lock) / "bin/python")

    def has(self, lock: Lock) -> bool:
        return files.is_complete(self._folder(lock)) and os.path.exists(self.handle(lock))

    def extension_error(self, lock: Lock) -> str | None:
        return identity.extension_error(self._checker, self.handle(lock), lock)

    def build(self, lock: Lock) -> None:
        def fill(folder: Path) -> None:
            index = torch_index.url_for(lock.pins, self._source.mirrors.torch, lock.stack)
            options = ("--no-project", "--python", self._interpreter(lock.stack.python)[1], folder)
            downloads = {"UV_PYTHON_INSTALL_DIR": str(paths.cache("python", "uv"))}
            with tempfile.TemporaryDirectory(dir=self._session.folder) as name:
                uv.run("make an environment", "venv", *options, cwd=Path(name), **downloads)
                uv.install(
                    lock.stored.pins, folder / "bin/python", index, Path(name), "--compile-bytecode"
                )
            identity.verify(self._checker, self.handle(lock), lock)
            (folder / _PARTS).write_text(json.dumps(self.parts(lock)))

        self.remove(self.handle(lock))
        files.make_once(self._folder(lock), fill)

    def parts(self, lock: Lock) -> dict[str, int]:
        """Environments share wheels through hard links."""
        return {digest(pin.hashes): unpacked_size((pin,)) for pin in lock.stored.pins}

    def space_to_build(self, lock: Lock) -> int:
        # A wheel is shared through uv's cache, so not with environments older than that.
        since = min(
            (each.stat().st_mtime for each in paths.cache("uv").glob("CACHEDIR.TAG")),
            default=math.inf,
        )
        recent = (
            each
            for each in self.stored()
            if each.parts and Path(each.handle).parents[1].stat().st_mtime >= since
        )
        present = {key for each in recent for key in each.parts}
        return _PYTHON_SIZE + sum(
            size for key, size in self.parts(lock).items() if key not in present
        )

    def stored(self) -> list[Stored]:
        return [
            Stored(
                str(folder / "bin/python"),
                json.loads((folder / _PARTS).read_text()) if files.is_complete(folder) else {},
            )
            for folder in paths.cache("venvs").iterdir()
            if folder.is_dir()
        ]

    def remove(self, handle: str) -> None:
        folder = Path(handle).parents[1]
        (folder / ".complete").unlink(missing_ok=True)
        files.remove_tree(folder)

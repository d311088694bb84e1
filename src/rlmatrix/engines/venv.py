"""The `venv` engine: a uv environment for each stack, for hosts without Docker."""

import json
import math
import os
import tempfile
from pathlib import Path

from rlmatrix import files, paths
from rlmatrix.engines import checks
from rlmatrix.engines.engine import Stored
from rlmatrix.engines.local import LocalEngine
from rlmatrix.errors import Unavailable
from rlmatrix.image.layers import unpacked_size
from rlmatrix.lock import python, torch_index, uv
from rlmatrix.lock.lockfile import Lock
from rlmatrix.lock.store import name_of
from rlmatrix.matrix.model import Mirrors
from rlmatrix.session import Session

# Where the driver is and which cards may be used. The rest stays out, as it would of a container.
_INHERITED = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
_PARTS = "parts.json"
_PYTHON_SIZE = 400_000_000


class VenvEngine(LocalEngine):
    name = "venv"

    def __init__(self, session: Session, mirrors: Mirrors) -> None:
        super().__init__(session)
        self._mirrors = mirrors

    def _folder(self, lock: Lock) -> Path:
        return paths.cache("venvs") / f"{name_of(lock.stack)}-{lock.digest[:10]}"

    def handle(self, lock: Lock) -> str:
        return str(self._folder(lock) / "bin/python")

    def has(self, lock: Lock) -> bool:
        return files.is_complete(self._folder(lock)) and os.path.exists(self.handle(lock))

    def build(self, lock: Lock) -> None:
        def fill(folder: Path) -> None:
            index = torch_index.url_for(lock.pins, self._mirrors.torch, lock.stack.cuda)
            with tempfile.TemporaryDirectory(dir=self._session.folder) as name:
                scratch, interpreter = Path(name), folder / "bin/python"
                self._create(folder, lock.stack.python, scratch)
                uv.install(lock.pins, interpreter, index, scratch, "--compile-bytecode")
            checks.verify(self, str(interpreter), lock)
            (folder / _PARTS).write_text(json.dumps(self.parts(lock)))

        self.remove(self.handle(lock))
        files.make_once(self._folder(lock), fill)

    def _create(self, folder: Path, version: str, scratch: Path) -> None:
        def create(interpreter: str | Path) -> None:
            options = ("--no-project", "--python", interpreter)
            own = str(paths.cache("python", "uv"))
            uv.run(
                "make an environment",
                "venv",
                *options,
                folder,
                cwd=scratch,
                UV_PYTHON_INSTALL_DIR=own,
            )

        try:
            create(python.interpreter(version, self._mirrors.conda))
        except Unavailable as first:
            try:
                create(version)  # one that is installed, or uv's own download
            except Unavailable:
                raise first from None

    def environment(self, interpreter: str) -> dict[str, str]:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        path = f"{Path(interpreter).parent}:{os.environ.get('PATH', os.defpath)}"
        return {"PATH": path, "LANG": "C.UTF-8", "USER": "trial", **inherited}

    def parts(self, lock: Lock) -> dict[str, int]:
        """Environments share wheels through hard links."""
        return {files.digest(pin.hashes): unpacked_size((pin,)) for pin in lock.pins}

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

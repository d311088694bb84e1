"""Writing that survives being killed, and digests of what was written."""

import contextlib
import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from filelock import FileLock


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_tree(folder: Path) -> None:
    """Even where a workload took away its own permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, children, _ in os.walk(folder):
        for child in children:
            with contextlib.suppress(OSError):
                if not Path(parent, child).is_symlink():
                    Path(parent, child).chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def is_complete(folder: Path) -> bool:
    return (folder / ".complete").exists()


def make_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """A cache entry that one process fills while others wait. A half-made one is made again."""
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if not is_complete(folder):
            remove_tree(folder)
            folder.mkdir()
            try:
                fill(folder)
            except BaseException:
                remove_tree(folder)
                raise
            (folder / ".complete").touch()
    return folder


def files_under(path: Path) -> Iterator[Path]:
    """In a fixed order, and without what Python and git keep for themselves."""
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        leads_back = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
        if child.name not in ("__pycache__", ".git") and not leads_back:
            yield from files_under(child) if child.is_dir() or child.is_file() else ()


def digest_of_files(named: Iterable[tuple[str, Path]]) -> str:
    total = hashlib.sha256()
    for name, path in named:
        total.update(f"{name}\0{path.stat().st_size}\0".encode(errors="surrogateescape"))
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                total.update(chunk)
    return total.hexdigest()[:16]


def digest_of_modules(folders: Iterable[Path]) -> str:
    """Return a digest of the modules that Python could import from these folders."""
    named = []
    for folder in folders:
        for parent, children, names in os.walk(folder):
            children[:] = sorted(each for each in children if _may_be_a_package(Path(parent, each)))
            modules = (
                Path(parent, name) for name in sorted(names) if name.endswith((".py", ".so"))
            )
            named += [(str(path.relative_to(folder)), path) for path in modules if path.is_file()]
    return digest_of_files(named)


def _may_be_a_package(folder: Path) -> bool:
    is_an_environment = any(os.path.exists(folder / e) for e in ("pyvenv.cfg", "conda-meta"))
    return folder.name.isidentifier() and folder.name != "results" and not is_an_environment


def size_on_disk(*folders: Path) -> int:
    """Files that are hard links to each other count once."""
    sizes = {}
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(os.path.join(parent, name))
                    sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())

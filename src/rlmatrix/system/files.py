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
    """Write a file, and make its folder. A reader sees all of the text or none of it."""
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
    """Remove a folder, even where a workload took away its own permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, children, _ in os.walk(folder):
        for child in children:
            with contextlib.suppress(OSError):
                if not Path(parent, child).is_symlink():
                    Path(parent, child).chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def is_complete(folder: Path) -> bool:
    """Whether `make_once` has finished this folder."""
    return (folder / ".complete").exists()


def make_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return a cache entry, which one process fills while others wait. Redo a half-made one."""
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
    """Yield a file, or a folder's files in a fixed order, but for Python's and git's own."""
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        leads_back = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
        if child.name in ("__pycache__", ".git") or leads_back:
            continue
        if child.is_dir() or child.is_file():
            yield from files_under(child)


def digest_of_files(named: Iterable[tuple[str, Path]]) -> str:
    """Return a digest of these files: of the name that each is given, and of its content."""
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
            packages = [child for child in children if _may_be_a_package(Path(parent, child))]
            children[:] = sorted(packages)  # the walk goes on only into these
            for name in sorted(names):
                path = Path(parent, name)
                if name.endswith((".py", ".so")) and path.is_file():
                    named.append((str(path.relative_to(folder)), path))
    return digest_of_files(named)


def _may_be_a_package(folder: Path) -> bool:
    is_an_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
    return folder.name.isidentifier() and folder.name != "results" and not is_an_environment


def size_on_disk(*folders: Path) -> int:
    """Return the bytes that these folders take. Hard links to one file count once."""
    sizes = {}
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(os.path.join(parent, name))
                    sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())

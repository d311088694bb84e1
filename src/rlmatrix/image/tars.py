"""Tar streams whose bytes depend only on their content."""

import os
import stat
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rlmatrix.system import tools

BLOCK = 512
END = bytes(2 * BLOCK)
_CHUNK = 1 << 20
Content = Path | bytes


def header(name: str, size: int = 0, **fields: object) -> bytes:
    """Return a member's header. `fields` are attributes of `tarfile.TarInfo`."""
    info = tarfile.TarInfo(name)
    info.size = size
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.GNU_FORMAT)


def padding(size: int) -> bytes:
    """Return the zeros that fill the last block of a member of this size."""
    return bytes(-size % BLOCK)


def tree(folder: Path, under: str) -> dict[str, Content]:
    """Return a folder's files and links, by the names that they get below `under`."""
    contents: dict[str, Content] = {}
    for parent, folders, names in os.walk(folder):
        parent_in_tar = under + parent.removeprefix(str(folder))
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        for name in names + links:
            contents[f"{parent_in_tar}/{name}"] = Path(parent, name)
    return contents


class _Member(NamedTuple):
    header: bytes
    content: Content = b""
    size: int = 0


class Tar:
    """A tar of these files and their folders, which can be streamed more than once."""

    def __init__(
        self, contents: Mapping[str, Content], owner: int = 0, *, follow_links: bool = False
    ) -> None:
        self._members: list[_Member] = []
        for name in sorted(_folders_of(contents)):
            folder = header(name, type=tarfile.DIRTYPE, mode=0o755, uid=owner, gid=owner)
            self._members.append(_Member(folder))
        for name, content in sorted(contents.items()):
            self._members.append(_member_for(name, content, owner, follow_links=follow_links))

    def __iter__(self) -> Iterator[bytes]:
        return _in_large_pieces(self._pieces())

    def _pieces(self) -> Iterator[bytes]:
        for member in self._members:
            yield member.header
            if isinstance(member.content, bytes):
                yield member.content
            else:
                yield from chunks_of(member.content)
            yield padding(member.size)
        yield END


def _folders_of(names: Iterable[str]) -> set[str]:
    """Return every folder that has one of these files anywhere below it."""
    parents = {name.rpartition("/")[0] for name in names} - {""}
    folders = set()
    for parent in parents:
        path = PurePosixPath(parent)
        folders.add(str(path))
        folders.update(str(ancestor) for ancestor in path.parents)
    return folders - {"."}


def _member_for(name: str, content: Content, owner: int, *, follow_links: bool) -> _Member:
    ids = {"uid": owner, "gid": owner}
    if isinstance(content, bytes):
        return _Member(header(name, len(content), **ids), content, len(content))
    status = os.stat(content, follow_symlinks=follow_links)
    if stat.S_ISLNK(status.st_mode):
        return _Member(header(name, type=tarfile.SYMTYPE, linkname=os.readlink(content), **ids))
    mode = 0o755 if status.st_mode & 0o111 else 0o644
    return _Member(header(name, status.st_size, mode=mode, **ids), content, status.st_size)


def chunks_of(path: Path) -> Iterator[bytes]:
    """Yield a file's content. Raises Stopped as soon as the run is ending."""
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            tools.raise_if_stopping()
            yield chunk


def _in_large_pieces(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces. Each becomes an HTTP chunk, and an empty one would end the request."""
    held = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size >= _CHUNK:
            yield b"".join(held)
            held = []
            size = 0
    if size:
        yield b"".join(held)

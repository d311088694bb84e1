"""Frees what is rlmatrix's own and no run is using. Each row has a thing, its size and its fate."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from rlmatrix.hosts.containers.engine import NoDocker
from rlmatrix.hosts.opening import open_host
from rlmatrix.matrix.load import NO_MATRIX, load_if_there
from rlmatrix.model.errors import BadInput, EngineFailed, Unavailable
from rlmatrix.model.text import gigabytes
from rlmatrix.system import files, paths, progress
from rlmatrix.system.session import Session, building

_FOR_BUILDING = ("uv", "layers", "conda", "kept")
_FOR_ANY_RUN = ("base", "python", "simgpu", "sources", "logs", "extensions", "drivers", "settings")


def clean(matrix: Path, dry_run: bool) -> Iterator[list[str]]:
    try:
        urls = [row.host or "" for row in load_if_there(matrix).matrix.drivers]
    except BadInput as error:
        urls = []
        progress.say(f"leaving the matrix's hosts out: {error}")
    with Session() as session:
        with contextlib.suppress(NoDocker):
            yield from _stacks("docker", session, dry_run)
        yield from _stacks("venv", session, dry_run)
        yield from _cache(session, dry_run)
        for url in dict.fromkeys(each for each in urls if each.startswith("ssh:")):
            try:
                yield from ([f"{url} {a}", *rest] for a, *rest in _stacks(url, session, dry_run))
            except EngineFailed as error:
                yield [url, "", str(error)]


def _stacks(where: str, session: Session, dry_run: bool) -> Iterator[list[str]]:
    freed = "" if dry_run else "freed"
    with open_host(where, NO_MATRIX, session) as host, building(), session.in_use() as in_use:
        yield from ([name, "", freed] for name in host.launcher.free_kept(dry_run))
        for handle, parts in host.store.stored():
            fate = "in use" if handle in in_use else freed
            try:
                if fate == "freed":
                    host.store.remove(handle)
            except Unavailable:
                fate = "in use by a container"
            yield [handle, gigabytes(sum(parts.values())), fate]


def _cache(session: Session, dry_run: bool) -> Iterator[list[str]]:
    with building():
        for name in _FOR_BUILDING + _FOR_ANY_RUN:
            folder, is_used = paths.cache(name), name in _FOR_ANY_RUN and session.others()
            fate = "in use" if is_used else "" if dry_run else "freed"
            yield [str(folder), gigabytes(files.size_on_disk(folder)), fate]
            if fate == "freed":
                files.remove_tree(folder)

"""Frees what is rlmatrix's own and no run is using."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rlmatrix.hosts.containers.engine import NoDocker
from rlmatrix.hosts.opening import open_host
from rlmatrix.matrix.load import NO_MATRIX, load_if_there
from rlmatrix.model.errors import BadInput, EngineFailed, Unavailable
from rlmatrix.model.text import gigabytes
from rlmatrix.system import files, paths, progress
from rlmatrix.system.session import Session, building

_FOR_BUILDING = ("uv", "layers", "conda", "kept")
_FOR_ANY_RUN = ("base", "python", "simgpu", "sources", "logs", "extensions", "drivers", "settings")


class Item(NamedTuple):
    """One thing that takes space, as a row of the table that `clean` prints."""

    name: str
    size: str
    fate: str  # "freed" or why it was not; empty for what a dry run would have freed


def clean(matrix: Path, *, dry_run: bool) -> Iterator[Item]:
    """Free the stacks here and on the matrix's ssh hosts, and the cache. Yield each thing found."""
    urls = _ssh_hosts_in(matrix)
    with Session() as session:
        with contextlib.suppress(NoDocker):
            yield from _clean_stacks("docker", session, dry_run=dry_run)
        yield from _clean_stacks("venv", session, dry_run=dry_run)
        yield from _clean_cache(session, dry_run=dry_run)
        for url in urls:
            try:
                for item in _clean_stacks(url, session, dry_run=dry_run):
                    yield item._replace(name=f"{url} {item.name}")
            except EngineFailed as error:
                yield Item(url, "", str(error))


def _ssh_hosts_in(matrix: Path) -> list[str]:
    try:
        rows = load_if_there(matrix).matrix.drivers
    except BadInput as error:
        progress.say(f"leaving the matrix's hosts out: {error}")
        return []
    urls = [row.host for row in rows if row.host and row.host.startswith("ssh:")]
    return list(dict.fromkeys(urls))


def _clean_stacks(where: str, session: Session, *, dry_run: bool) -> Iterator[Item]:
    """Free the stacks and the kept trials of one host, which an engine's name or a URL names."""
    freed = "" if dry_run else "freed"
    with open_host(where, NO_MATRIX, session) as host, building(), session.in_use() as in_use:
        for name in host.launcher.free_kept(dry_run=dry_run):
            yield Item(name, "", freed)
        for stored in host.store.stored():
            fate = freed
            if stored.handle in in_use:
                fate = "in use"
            elif not dry_run:
                try:
                    host.store.remove(stored.handle)
                except Unavailable:
                    fate = "in use by a container"
            yield Item(stored.handle, gigabytes(sum(stored.parts.values())), fate)


def _clean_cache(session: Session, *, dry_run: bool) -> Iterator[Item]:
    with building():
        for name in _FOR_BUILDING + _FOR_ANY_RUN:
            folder = paths.cache(name)
            is_used = name in _FOR_ANY_RUN and session.others()
            size = gigabytes(files.size_on_disk(folder))
            if is_used:
                yield Item(str(folder), size, "in use")
            elif dry_run:
                yield Item(str(folder), size, "")
            else:
                yield Item(str(folder), size, "freed")
                files.remove_tree(folder)

"""Frees what is rlmatrix's own and no run is using. Each function returns rows for a table."""

from rlmatrix import files, paths
from rlmatrix.engines.choose import open_remote
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import EngineFailed, Unavailable
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.session import Session, building
from rlmatrix.text import gigabytes

_FOR_BUILDING = ("uv", "layers", "conda", "base")
_FOR_TRIALS = ("python", "simgpu", "sources")


def free_stacks(engine: Engine, session: Session, dry_run: bool) -> list[list[str]]:
    rows = []
    with building(), session.in_use() as in_use:
        for stored in engine.stored():
            fate = "in use" if stored.handle in in_use else "" if dry_run else "freed"
            try:
                if fate == "freed":
                    engine.remove(stored.handle)
            except Unavailable:
                fate = "in use by a container"
            rows.append([stored.handle, gigabytes(sum(stored.parts.values())), fate])
    return rows


def free_on_hosts(source: MatrixFile, session: Session, dry_run: bool) -> list[list[str]]:
    rows = []
    hosts = (row.host for row in source.matrix.drivers)
    for host in dict.fromkeys(each for each in hosts if each and each.startswith("ssh:")):
        try:
            with open_remote(host, session, source) as engine:
                freed = free_stacks(engine, session, dry_run)
            rows += [[f"{host} {what}", *rest] for what, *rest in freed]
        except EngineFailed as error:
            rows.append([host, "", str(error)])
    return rows


def free_downloads(session: Session, dry_run: bool) -> list[list[str]]:
    rows = []
    with building():
        for name in _FOR_BUILDING + _FOR_TRIALS:
            folder = paths.cache(name)
            fate = (
                "in use" if name in _FOR_TRIALS and session.others() else "" if dry_run else "freed"
            )
            rows.append([str(folder), gigabytes(files.size_on_disk(folder)), fate])
            if fate == "freed":
                files.remove_tree(folder)
    return rows

"""One engine, and the driver rows that run on it."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from rlmatrix import progress
from rlmatrix.engines import hardware
from rlmatrix.engines.choose import open_engine, open_remote
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import CannotRun, Unavailable
from rlmatrix.plan.plan import Plan
from rlmatrix.run.sites import Site, local_sites, remote_sites
from rlmatrix.session import Session


@dataclass(frozen=True)
class Choices:
    """Where the user wants trials to run. `engine`, `python` and `devices` are this machine's."""

    engine: str = "auto"
    python: str | None = None
    gpu: str = "auto"
    devices: Sequence[str] = ()
    disk: int | None = None


@dataclass(frozen=True)
class Station:
    engine: Engine | None  # None for a host that is not used, whose sites say why
    sites: list[Site]


def hosts_of(plan: Plan, choices: Choices) -> list[str | None]:
    """None stands for this machine."""
    hosts = list(dict.fromkeys(row.host for row in plan.rows))
    rows = plan.source.matrix.drivers
    runs_without_a_row = (
        not any(row.simulated for row in rows)
        if choices.gpu == "simulated"
        else bool(hardware.nvidia_sign())
    )
    names_drivers = any(each.driver for group in plan.filters for each in group)
    if None not in hosts and (not rows or (runs_without_a_row and not names_drivers)):
        hosts.insert(0, None)
    return hosts


def open_station(
    host: str | None, plan: Plan, choices: Choices, session: Session, cleanup: contextlib.ExitStack
) -> Station:
    source = plan.source
    rows = [row for row in plan.rows if row.host == host]
    if host is None:
        try:
            images = (source.matrix.base_image, source.mirrors)
            engine = cleanup.enter_context(
                open_engine(choices.engine, session, *images, choices.python)
            )
            sites = local_sites(source.matrix.drivers, engine, choices.gpu, choices.devices)
        except CannotRun as error:
            if rows or not any(row.host for row in plan.rows):
                raise
            progress.say(f"leaving this machine out, since no row needs it: {error}")
            return Station(None, [])
        return Station(engine, sites)

    if choices.engine == "current":
        excuse = "--engine current runs only on this machine"
    elif choices.gpu != "auto" and all(row.simulated == (choices.gpu == "real") for row in rows):
        excuse = f"--gpu {choices.gpu} was given"
    else:
        try:
            with progress.activity(f"reaching {host}"):
                engine = cleanup.enter_context(open_remote(host, session, source))
                return Station(engine, remote_sites(rows, engine, choices.gpu))
        except (CannotRun, Unavailable) as error:
            progress.say(excuse := f"{host}: {error}")
    return Station(None, [Site(row, excuse=excuse) for row in rows])

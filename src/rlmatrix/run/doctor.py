"""The checks behind `rlmatrix doctor`."""

import contextlib
import shutil
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rlmatrix import paths
from rlmatrix.engines import checks
from rlmatrix.engines.docker import DockerEngine
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import CannotRun, Unavailable
from rlmatrix.lock import torch_index
from rlmatrix.plan.plan import Plan
from rlmatrix.run.builds import Builder
from rlmatrix.run.resources import Need, Resources
from rlmatrix.run.sites import Site
from rlmatrix.run.station import Choices, Station, hosts_of, open_station
from rlmatrix.session import Session
from rlmatrix.text import gigabytes, plural
from rlmatrix.trial import simgpu
from rlmatrix.trial.request import Request


class Check(NamedTuple):
    status: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str


def examine(plan: Plan, choices: Choices, session: Session) -> Iterator[Check]:
    if any(torch_index.is_needed_for(stack.wanted) for stack in plan.stacks):
        yield _check_torch_index(plan.source.mirrors.torch)
    for host in hosts_of(plan, choices):
        with contextlib.ExitStack() as cleanup:
            try:
                station = open_station(host, plan, choices, session, cleanup)
                for check in _check_station(station, plan, session):
                    named = host and host not in check.detail
                    yield check._replace(subject=f"{host}, {check.subject}") if named else check
            except (CannotRun, Unavailable) as error:
                yield Check("FAIL", host or "this machine", str(error))


def _check_torch_index(mirror: str) -> Check:
    try:
        torch_index.require(mirror, "")
    except Unavailable as error:
        return Check("note", "stacks that PyPI does not serve", str(error))
    return Check("ok", "PyTorch's index", "answers")


def _check_station(station: Station, plan: Plan, session: Session) -> Iterator[Check]:
    if not (engine := station.engine):
        yield from (Check("FAIL", "host", site.excuse or "") for site in station.sites[:1])
        return
    machine = Resources.of(engine)
    size = f"{plural(machine.cores, 'core')}, {gigabytes(machine.memory)} of memory"
    size = f"up to {plural(engine.max_trials, 'Job')}" if engine.max_trials else size
    yield Check("ok", "engine", f"{engine.name} on {engine.platform}, {size}")
    locks = list(filter(None, (plan.locks.find(stack.wanted) for stack in plan.stacks)))
    try:
        Builder(engine, session, None).check_disk(locks)
        free = engine.free_bytes() or shutil.disk_usage(paths.cache()).free
        yield Check("ok", "disk", f"{gigabytes(free)} free; the cache is {paths.cache()}")
    except CannotRun as error:
        yield Check("FAIL", "disk", str(error))
    yield from _check_sites(station.sites, engine)
    if engine.host and isinstance(engine, DockerEngine):
        yield _check_tracing(engine, engine.bare_image())
    if engine.max_trials:
        return  # a preflight would first push a whole stack
    built = [lock for lock in locks if engine.has(lock)]
    if built and not engine.host:
        yield _check_tracing(engine, engine.handle(built[0]))
    for uuid in dict.fromkeys(uuid for site in station.sites for uuid in site.uuids):
        if not built:
            yield Check("note", f"preflight on {uuid}", "left out until a stack is built there")
        for lock in built:
            yield _check_preflight(
                engine, engine.handle(lock), uuid, machine, f"{lock.stack} on {uuid}"
            )


def _check_sites(sites: list[Site], engine: Engine) -> Iterator[Check]:
    for site in sites:
        subject = f"driver {site.driver}"
        if site.excuse and site.row.host and not site.row.simulated:
            yield Check("FAIL", subject, site.excuse)  # the row itself says that it is there
        elif site.excuse:
            yield Check("note", subject, f"not run here: {site.excuse}")
        elif not site.row.simulated:
            attachment = engine.attachment if isinstance(engine, DockerEngine) else None
            count = f"{len(site.uuids)} x " if site.uuids else ""
            how = f", attached by {attachment.method}" if attachment else ""
            yield Check("ok", subject, f"{count}{site.gpu}{how}")
        else:
            try:
                simgpu.libraries()
                yield Check("ok", subject, "the simulated GPU compiles")
            except Unavailable as error:
                yield Check("FAIL", subject, str(error))


def _check_tracing(engine: Engine, handle: str) -> Check:
    evidence = engine.run(handle, Request(["-c", ""]))
    if not evidence.traced:
        return Check("note", "trials", "ptrace is refused, so a crash's library cannot be named")
    if engine.max_trials:
        return Check("ok", "trials", "an image was pushed, and its Job ran traced")
    if not evidence.isolated:
        return Check("note", "trials", "no namespaces: they share /dev/shm and the network")
    return Check("ok", "trials", "traced, with their own /dev/shm and no network")


def _check_preflight(
    engine: Engine, handle: str, uuid: str, machine: Resources, name: str
) -> Check:
    subject = f"preflight of {name}"
    if not (lease := machine.try_take(Need(gpus=1, among=(uuid,)))):
        return Check("note", subject, "left out, since another run holds the GPU")
    try:
        checks.preflight(engine, handle, [uuid])
    except Unavailable as error:
        return Check("FAIL", subject, str(error))
    finally:
        machine.give_back(lease)
    return Check("ok", subject, "a kernel ran in each of two processes")

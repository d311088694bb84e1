"""The checks behind `rlmatrix doctor`."""

import contextlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rlmatrix.hosts import simgpu
from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.gpus import probing
from rlmatrix.hosts.host import Host
from rlmatrix.lock import torch_index
from rlmatrix.model.errors import CannotRun, Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.model.request import Request
from rlmatrix.model.text import gigabytes, plural, printable
from rlmatrix.plan.plan import Plan
from rlmatrix.run.disk import Disk
from rlmatrix.run.drivers import Driver, open_drivers, urls_of
from rlmatrix.run.options import Options
from rlmatrix.system.session import Session

_EXTENSION = "TorchRL's compiled extension"


class Check(NamedTuple):
    status: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str


def examine(plan: Plan, options: Options) -> Iterator[str]:
    """A line for each check, and then an error if any has failed."""
    statuses = set()
    with Session() as session:
        for status, subject, detail in _checks(plan, options, session):
            statuses.add(status)
            yield printable(f"{status:5} {subject}: {detail}")
    if "FAIL" in statuses:
        raise CannotRun("the matrix cannot run as it is")


def _checks(plan: Plan, options: Options, session: Session) -> Iterator[Check]:
    if wanted := [each.wanted for each in plan.stacks if torch_index.is_needed_for(each.wanted)]:
        try:
            torch_index.require(plan.source.mirrors.torch, wanted[-1])
            yield Check("ok", "PyTorch's index", "answers")
        except Unavailable as error:
            yield Check("note", "stacks that PyPI does not serve", str(error))
    for url in urls_of(plan, options):
        with contextlib.ExitStack() as cleanup:
            try:
                host, drivers = open_drivers(url, plan, options, session, cleanup)
                down = (Check("FAIL", "host", each.skip_reason or "") for each in drivers[:1])
                for check in _check_host(host, drivers, plan, session) if host else down:
                    named = url and url not in check.detail
                    yield check._replace(subject=f"{url}, {check.subject}") if named else check
            except (CannotRun, Unavailable) as error:
                yield Check("FAIL", url or "this machine", error.with_log)


def _check_host(host: Host, drivers: list[Driver], plan: Plan, session: Session) -> Iterator[Check]:
    store, capacity = host.store, host.capacity
    size = f"{plural(capacity.cores, 'core')}, {gigabytes(capacity.memory)} of memory"
    size = f"up to {plural(capacity.cores, 'Job')}" if capacity.places_trials else size
    yield Check("ok", "engine", f"{host.engine} on {host.platform}, {size}")
    locks = [*map(store.ground, filter(None, (plan.locks.find(e.wanted) for e in plan.stacks)))]
    try:
        (disk := Disk(host, session, None)).refuse_what_cannot_fit(locks)
        yield Check("ok", "disk", disk.describe())
    except CannotRun as error:
        yield Check("FAIL", "disk", str(error))
    yield from (_check_driver(each, host) for each in drivers)
    installed = store.installed()
    built = [installed] if installed else [lock for lock in locks if store.has(lock)]
    if built or host.url:
        yield _check_tracing(host, store.bare() if host.url else store.handle(built[0]))
    yield from (_check_extension(host, lock) for lock in built)
    if not installed and (unbuilt := len(plan.stacks) - len(built)):
        yield Check("note", _EXTENSION, f"left out for {plural(unbuilt, 'stack')} not built there")
    for driver in {each.gpu: each for each in drivers}.values():
        for lock in [] if installed else locks:
            if reason := driver.why_it_cannot_run(lock):
                yield Check("note", f"{lock.stack} on {driver.gpu}", f"not run: {reason}")
    for uuid, driver in {uuid: each for each in drivers for uuid in each.uuids}.items():
        with_cuda = [e for e in built if e.stack.has_cuda and not driver.why_it_cannot_run(e)]
        if not with_cuda:
            yield Check("note", f"preflight on {uuid}", "left out until a stack is built there")
        yield from (_check_preflight(host, lock, uuid) for lock in with_cuda)


def _check_driver(driver: Driver, host: Host) -> Check:
    subject, row = f"driver {driver.name}", driver.row
    if driver.skip_reason and row.host and not row.simulated:
        return Check("FAIL", subject, driver.skip_reason)  # the row itself says that it is there
    if driver.skip_reason:
        return Check("note", subject, f"not run here: {driver.skip_reason}")
    if not row.simulated:
        count = f"{len(driver.uuids)} x " if driver.uuids else ""
        how = f", attached by {method}" if (method := host.launcher.attaches_by) else ""
        how += f", through libcuda {driver.libcuda}" if driver.libcuda else ""
        return Check("ok", subject, f"{count}{driver.gpu}{how}")
    try:
        simgpu.libraries()
    except Unavailable as error:
        return Check("FAIL", subject, str(error))
    return Check("ok", subject, "the simulated GPU compiles")


def _check_tracing(host: Host, handle: str) -> Check:
    evidence = host.launcher.run(handle, Request(["-c", ""]))
    if not evidence.traced:
        return Check("note", "trials", "ptrace is refused, so a crash's library cannot be named")
    if host.capacity.places_trials:
        return Check("ok", "trials", "an image was pushed, and its Job ran traced")
    if not evidence.isolated:
        return Check("note", "trials", "no namespaces: they share /dev/shm and the network")
    return Check("ok", "trials", "traced, with their own /dev/shm and no network")


def _check_extension(host: Host, lock: Lock) -> Check:
    subject = f"{_EXTENSION} in {lock.stack}"
    if error := host.store.extension_error(lock):
        return Check("note", subject, f"does not load, so prioritized replay fails: {error}")
    return Check("ok", subject, "loads")


def _check_preflight(host: Host, lock: Lock, uuid: str) -> Check:
    subject = f"preflight of {lock.stack} on {uuid}"
    if not (lease := host.capacity.try_take(Need(gpus=1, among=(uuid,)))):
        return Check("note", subject, "left out, since another run holds the GPU")
    try:
        probing.preflight(host.launcher, host.store.handle(lock), [uuid])
    except Unavailable as error:
        return Check("FAIL", subject, str(error))
    finally:
        host.capacity.give_back(lease)
    return Check("ok", subject, "a kernel ran in each of two processes")

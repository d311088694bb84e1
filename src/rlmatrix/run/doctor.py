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
    """Yield a line for each check, and then raise CannotRun if any has failed."""
    statuses = set()
    with Session() as session:
        for status, subject, detail in _checks(plan, options, session):
            statuses.add(status)
            yield printable(f"{status:5} {subject}: {detail}")
    if "FAIL" in statuses:
        raise CannotRun("the matrix cannot run as it is")


def _checks(plan: Plan, options: Options, session: Session) -> Iterator[Check]:
    yield from _check_torch_index(plan)
    for url in urls_of(plan, options):
        with contextlib.ExitStack() as cleanup:
            try:
                host, drivers = open_drivers(url, plan, options, session, cleanup)
                if host:
                    for check in _check_host(host, drivers, plan, session):
                        yield _with_url(check, url)
                elif drivers:
                    yield _with_url(Check("FAIL", "host", drivers[0].skip_reason or ""), url)
            except (CannotRun, Unavailable) as error:
                yield Check("FAIL", url or "this machine", error.with_log)


def _with_url(check: Check, url: str | None) -> Check:
    """Return a check that names its remote host, unless it does already."""
    if url and url not in check.detail:
        return check._replace(subject=f"{url}, {check.subject}")
    return check


def _check_torch_index(plan: Plan) -> Iterator[Check]:
    """Check that PyTorch's index answers, if any stack needs it."""
    stacks = [stack.wanted for stack in plan.stacks if torch_index.is_needed_for(stack.wanted)]
    if not stacks:
        return
    try:
        torch_index.require_reachable(plan.source.mirrors.torch, stacks[-1])
        yield Check("ok", "PyTorch's index", "answers")
    except Unavailable as error:
        yield Check("note", "stacks that PyPI does not serve", str(error))


def _check_host(host: Host, drivers: list[Driver], plan: Plan, session: Session) -> Iterator[Check]:
    store = host.store
    yield _check_engine(host)
    locks = _stored_locks(plan, host)
    yield _check_disk(host, locks, session)
    for driver in drivers:
        yield _check_driver(driver, host)

    installed = store.installed()
    built = [installed] if installed else [lock for lock in locks if store.has(lock)]
    if host.url:
        yield _check_tracing(host, store.bare())
    elif built:
        yield _check_tracing(host, store.handle(built[0]))
    for lock in built:
        yield _check_extension(host, lock)
    if not installed:
        if unbuilt := len(plan.stacks) - len(built):
            detail = f"left out for {plural(unbuilt, 'stack')} not built there"
            yield Check("note", _EXTENSION, detail)
        yield from _note_unusable_stacks(drivers, locks)
    yield from _check_cards(host, drivers, built)


def _stored_locks(plan: Plan, host: Host) -> list[Lock]:
    """Return the lock of each stack that has one, as this host would build it."""
    locks = []
    for stack in plan.stacks:
        if lock := plan.locks.find(stack.wanted):
            locks.append(host.store.with_foundation(lock))
    return locks


def _check_engine(host: Host) -> Check:
    capacity = host.capacity
    if capacity.places_trials:
        size = f"up to {plural(capacity.cores, 'Job')}"
    else:
        size = f"{plural(capacity.cores, 'core')}, {gigabytes(capacity.memory)} of memory"
    return Check("ok", "engine", f"{host.engine} on {host.platform}, {size}")


def _check_disk(host: Host, locks: list[Lock], session: Session) -> Check:
    disk = Disk(host, session, limit=None)
    try:
        disk.refuse_what_cannot_fit(locks)
        return Check("ok", "disk", disk.describe())
    except CannotRun as error:
        return Check("FAIL", "disk", str(error))


def _note_unusable_stacks(drivers: list[Driver], locks: list[Lock]) -> Iterator[Check]:
    """Yield a note for each stack that one of the GPU models cannot run."""
    by_model = {driver.gpu: driver for driver in drivers}
    for model, driver in by_model.items():
        for lock in locks:
            if reason := driver.why_it_cannot_run(lock):
                yield Check("note", f"{lock.stack} on {model}", f"not run: {reason}")


def _check_cards(host: Host, drivers: list[Driver], built: list[Lock]) -> Iterator[Check]:
    """Run a preflight on each card, with each built stack that can use it."""
    by_card = {uuid: driver for driver in drivers for uuid in driver.uuids}
    for uuid, driver in by_card.items():
        usable = [
            lock for lock in built if lock.stack.has_cuda and not driver.why_it_cannot_run(lock)
        ]
        if not usable:
            yield Check("note", f"preflight on {uuid}", "left out until a stack is built there")
        for lock in usable:
            yield _check_preflight(host, lock, uuid)


def _check_driver(driver: Driver, host: Host) -> Check:
    subject = f"driver {driver.name}"
    row = driver.row
    if driver.skip_reason and row.host and not row.simulated:
        return Check("FAIL", subject, driver.skip_reason)  # the row itself says that it is there
    if driver.skip_reason:
        return Check("note", subject, f"not run here: {driver.skip_reason}")
    if not row.simulated:
        detail = f"{len(driver.uuids)} x {driver.gpu}" if driver.uuids else str(driver.gpu)
        if method := host.launcher.attaches_by:
            detail += f", attached by {method}"
        if driver.libcuda:
            detail += f", through libcuda {driver.libcuda}"
        return Check("ok", subject, detail)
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
    lease = host.capacity.try_take(Need(gpus=1, among=(uuid,)))
    if not lease:
        return Check("note", subject, "left out, since another run holds the GPU")
    try:
        probing.preflight(host.launcher, host.store.handle(lock), [uuid])
    except Unavailable as error:
        return Check("FAIL", subject, str(error))
    finally:
        host.capacity.give_back(lease)
    return Check("ok", subject, "a kernel ran in each of two processes")

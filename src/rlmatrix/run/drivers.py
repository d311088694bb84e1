"""Opens each host, and matches the matrix's driver rows with what it has."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rlmatrix.hosts import opening, simgpu
from rlmatrix.hosts.gpus import hardware, probing
from rlmatrix.hosts.host import Host
from rlmatrix.matrix.model import DriverRow
from rlmatrix.model.errors import BadInput, CannotRun, EngineFailed, Unavailable
from rlmatrix.model.evidence import Gpu, HostFacts
from rlmatrix.model.lock import Lock
from rlmatrix.model.text import one_line
from rlmatrix.model.verdict import Obstacle
from rlmatrix.model.versions import is_within
from rlmatrix.plan import catalog
from rlmatrix.plan.plan import Plan
from rlmatrix.results.cells import grouped
from rlmatrix.run.options import Options
from rlmatrix.system import progress
from rlmatrix.system.session import Session


@dataclass(frozen=True)
class Driver:
    """Where a row's trials run: one version and one GPU model. Or why they cannot."""

    row: DriverRow
    version: str | None = None
    gpu: str | None = None
    uuids: tuple[str, ...] = ()  # none in a cluster, which chooses the cards itself
    skip_reason: str | None = None
    capability: str | None = None
    libcuda: str | None = None  # its version, where that is not the driver's
    obstacle: Obstacle = "elsewhere"  # of the skip: `trouble` where the row's host failed

    @property
    def name(self) -> str:
        return self.row.name or self.version or self.row.label

    def why_it_cannot_run(self, lock: Lock) -> str | None:
        """Return why a stack cannot run on this driver and GPU, but only where that is certain.

        An installed torch may have been built for any card.
        """
        if lock.installed or not (self.version and self.capability):
            return None
        return catalog.why_unusable(lock.stack, self.libcuda or self.version, self.capability)


def urls_of(plan: Plan, options: Options) -> list[str | None]:
    """Return the URL of each host to use. None stands for this machine."""
    urls = list(dict.fromkeys(row.host for row in plan.rows))
    all_rows = plan.source.matrix.drivers
    if options.gpu == "simulated":
        runs_without_a_row = not any(row.simulated for row in all_rows)
    else:
        runs_without_a_row = bool(hardware.nvidia_sign())
    uses_this_machine = not all_rows or (runs_without_a_row and not plan.names_drivers)
    if uses_this_machine and None not in urls:
        urls.insert(0, None)
    return urls


def open_drivers(
    url: str | None, plan: Plan, options: Options, session: Session, cleanup: contextlib.ExitStack
) -> tuple[Host | None, list[Driver]]:
    """Open a host, which `cleanup` closes, and return it with the drivers of its rows.

    If it is not opened, the host is None and every driver has a reason to be skipped.
    """
    rows = [row for row in plan.rows if row.host == url]
    if url and options.engine == "current":
        reason = "--engine current runs only on this machine"
        return None, [Driver(row, skip_reason=reason) for row in rows]
    if url and all(_is_ruled_out(row, options.gpu) for row in rows):
        return None, [_without_gpu(row, options.gpu) for row in rows]
    try:
        with progress.activity(f"reaching {url}") if url else contextlib.nullcontext():
            opened = opening.open_host(url or options.engine, plan.source, session, options.python)
            host = cleanup.enter_context(opened)
            if url:
                return host, _remote_drivers(rows, host, options.gpu)
            return host, _local_drivers(plan.source.matrix.drivers, host, options)
    except (CannotRun, Unavailable) as error:
        needs_this_machine = bool(rows) or not any(row.host for row in plan.rows)
        if not url and needs_this_machine:
            raise
        subject = url or "leaving this machine out, since no row needs it"
        progress.say(f"{subject}: {error.with_log}")
        return None, [_in_trouble(row, options.gpu, f"{url}: {error}") for row in rows]


def _local_drivers(all_rows: Sequence[DriverRow], host: Host, options: Options) -> list[Driver]:
    """Return the drivers of this machine's rows, and one for what it has if that has no row."""
    rows = [row for row in all_rows if not row.host]
    gpu_mode = options.gpu
    facts = None
    if gpu_mode != "simulated":
        has_remote_gpus = any(row.host and not row.simulated for row in all_rows)
        required = (gpu_mode == "real" and not has_remote_gpus) or bool(options.devices)
        facts = host.launcher.find_gpus(host.store.bare, required=required)
    if not facts or not facts.driver:
        has_simulated_row = any(row.simulated for row in all_rows)
        if not all_rows or (gpu_mode == "simulated" and not has_simulated_row):
            rows.append(DriverRow(driver="simulated"))
        return [_without_gpu(row, gpu_mode, "this machine has no GPU") for row in rows]

    if not any(is_within(facts.driver, row.driver) for row in rows):
        if all_rows:
            hint = f"Add under `drivers`:  - {{driver: {facts.driver}}}"
            progress.say(f"this driver has no row. {hint}")
        rows.append(DriverRow(driver=facts.driver))
    gpus = facts.gpus
    # A container does not inherit the variable, but whoever set it meant it.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if host.engine == "docker" and visible is not None:
        gpus = _choose_gpus(gpus, visible.split(","), "CUDA_VISIBLE_DEVICES")
    gpus = _choose_gpus(gpus, options.devices or (), "--devices")
    return _with_gpus(rows, facts, gpus)


def _remote_drivers(rows: Sequence[DriverRow], host: Host, gpu_mode: str) -> list[Driver]:
    if gpu_mode == "simulated":
        return [_without_gpu(row, gpu_mode) for row in rows]
    if host.capacity.places_trials:
        return [
            _without_gpu(row, gpu_mode) if row.simulated else _in_cluster(row, host) for row in rows
        ]
    try:
        facts = host.launcher.find_gpus(host.store.bare, required=True)
    except EngineFailed:
        raise
    except CannotRun as error:
        cause = one_line(f"{host.url}: {error}", 1200)
        return [
            _without_gpu(row, gpu_mode) if row.simulated else _in_trouble(row, gpu_mode, cause)
            for row in rows
        ]
    assert facts and facts.driver
    return _with_gpus(rows, facts, facts.gpus)


def _in_cluster(row: DriverRow, host: Host) -> Driver:
    """Return a row's driver as a node of the cluster has it."""
    try:
        node = host.launcher.find_gpus(host.store.bare, required=True, driver=row.driver)
    except Unavailable as error:
        return Driver(row, skip_reason=f"{host.url}: {error}", obstacle="trouble")
    assert node
    if not is_within(node.driver, row.driver):
        reason = f"{host.url}: the node with that label has driver {node.driver}"
        return Driver(row, skip_reason=reason)
    return replace(_on_cards(row, node, node.gpus[:1]), uuids=())


def _on_cards(row: DriverRow, facts: HostFacts, cards: Sequence[Gpu]) -> Driver:
    """Return a row's driver on these cards, which are all of one model."""
    return Driver(
        row,
        version=facts.driver,
        gpu=cards[0].name,
        uuids=tuple(card.uuid for card in cards),
        capability=cards[0].capability,
        libcuda=probing.foreign_libcuda(facts),
    )


def _with_gpus(rows: Sequence[DriverRow], facts: HostFacts, gpus: Sequence[Gpu]) -> list[Driver]:
    """Return a driver for each GPU model and each row that the host matches. Skip other rows."""
    version = facts.driver or ""
    matching = [row for row in rows if is_within(version, row.driver)]
    # Rows without a name would all be filed under the same version, so the closest one runs.
    by_name = {row.name: row for row in sorted(matching, key=lambda row: len(row.driver))}
    by_model = grouped(gpus, lambda gpu: gpu.name)
    drivers = []
    for row in by_name.values():
        for cards in by_model.values():
            drivers.append(_on_cards(row, facts, cards))
    return drivers + [_beside_gpu(row, version) for row in rows if row not in matching]


def _is_ruled_out(row: DriverRow, gpu_mode: str) -> bool:
    """Return whether `--gpu` leaves this row out."""
    if gpu_mode == "auto":
        return False
    wants_simulated = gpu_mode == "simulated"
    return row.simulated != wants_simulated


def _without_gpu(row: DriverRow, gpu_mode: str, reason: str = "") -> Driver:
    """Return a row's driver where no real GPU is used. A real row is skipped for `reason`."""
    if _is_ruled_out(row, gpu_mode):
        return Driver(row, skip_reason=f"--gpu {gpu_mode} was given")
    if row.simulated:
        return Driver(row, gpu=simgpu.GPU_NAME)
    return Driver(row, skip_reason=reason)


def _in_trouble(row: DriverRow, gpu_mode: str, cause: str) -> Driver:
    """Return the skipped driver of a row whose host failed, unless `--gpu` leaves the row out."""
    if _is_ruled_out(row, gpu_mode):
        return _without_gpu(row, gpu_mode)
    return Driver(row, skip_reason=cause, obstacle="trouble")


def _beside_gpu(row: DriverRow, version: str) -> Driver:
    """Return the skipped driver of a row whose host has a real GPU with another driver."""
    if row.simulated:
        reason = "beside a real GPU, simulated rows run only with --gpu simulated"
    else:
        reason = f"{row.host or 'this machine'} has driver {version}"
    return Driver(row, skip_reason=reason)


def _choose_gpus(gpus: list[Gpu], devices: Sequence[str], source: str) -> list[Gpu]:
    """Return the GPUs that `devices` names by index or UUID, or all of them if it is empty."""
    chosen: dict[str, Gpu] = {}
    for device in devices:
        name = device.strip()
        matching = [
            gpu
            for index, gpu in enumerate(gpus)
            if name == str(index) or (name.startswith("GPU-") and gpu.uuid.startswith(name))
        ]
        if len(matching) != 1:
            present = ", ".join(f"{index} ({gpu.uuid})" for index, gpu in enumerate(gpus))
            raise BadInput(f"{source}: {name!r} does not name one GPU; there are {present}")
        chosen[matching[0].uuid] = matching[0]
    return list(chosen.values()) or gpus

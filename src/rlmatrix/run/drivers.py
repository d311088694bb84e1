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
        """Only where that is certain. An installed torch may have been built for any card."""
        if lock.installed or not (self.version and self.capability):
            return None
        return catalog.why_unusable(lock.stack, self.libcuda or self.version, self.capability)


def urls_of(plan: Plan, options: Options) -> list[str | None]:
    """Of the hosts to use. None stands for this machine."""
    urls, rows = list(dict.fromkeys(row.host for row in plan.rows)), plan.source.matrix.drivers
    runs_without_a_row = (
        not any(row.simulated for row in rows)
        if options.gpu == "simulated"
        else bool(hardware.nvidia_sign())
    )
    if None not in urls and (not rows or (runs_without_a_row and not plan.names_drivers)):
        urls.insert(0, None)
    return urls


def open_drivers(
    url: str | None, plan: Plan, options: Options, session: Session, cleanup: contextlib.ExitStack
) -> tuple[Host | None, list[Driver]]:
    """Without a host, every driver has a reason to be skipped."""
    rows = [row for row in plan.rows if row.host == url]
    if url and options.engine == "current":
        return None, [
            Driver(r, skip_reason="--engine current runs only on this machine") for r in rows
        ]
    if url and all(_is_ruled_out(row, options.gpu) for row in rows):
        return None, [_without_gpu(row, options.gpu) for row in rows]
    try:
        with progress.activity(f"reaching {url}") if url else contextlib.nullcontext():
            opened = opening.open_host(url or options.engine, plan.source, session, options.python)
            host = cleanup.enter_context(opened)
            if url:
                return host, _remote(rows, host, options.gpu)
            return host, _local(plan.source.matrix.drivers, host, options)
    except (CannotRun, Unavailable) as error:
        if not url and (rows or not any(row.host for row in plan.rows)):
            raise
        subject = url or "leaving this machine out, since no row needs it"
        progress.say(f"{subject}: {error.with_log}")
        return None, [_in_trouble(row, options.gpu, f"{url}: {error}") for row in rows]


def _local(all_rows: Sequence[DriverRow], host: Host, options: Options) -> list[Driver]:
    rows, mode = [row for row in all_rows if not row.host], options.gpu
    has_others = any(row.host and not row.simulated for row in all_rows)
    required = (mode == "real" and not has_others) or bool(options.devices)
    seen = None if mode == "simulated" else host.launcher.find_gpus(host.store.bare, required)
    if not seen or not seen.driver:
        if not all_rows or (mode == "simulated" and not any(row.simulated for row in all_rows)):
            rows.append(DriverRow(driver="simulated"))
        return [_without_gpu(row, mode, "this machine has no GPU") for row in rows]

    if not any(is_within(seen.driver, row.driver) for row in rows):
        if all_rows:
            hint = f"Add under `drivers`:  - {{driver: {seen.driver}}}"
            progress.say(f"this driver has no row. {hint}")
        rows.append(DriverRow(driver=seen.driver))
    gpus = seen.gpus
    # A container does not inherit the variable, but whoever set it meant it.
    if host.engine == "docker" and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = _chosen(gpus, visible.split(","), "CUDA_VISIBLE_DEVICES")
    return _with_gpus(rows, seen, _chosen(gpus, options.devices or (), "--devices"))


def _remote(rows: Sequence[DriverRow], host: Host, mode: str) -> list[Driver]:
    if mode == "simulated":
        return [_without_gpu(row, mode) for row in rows]
    if host.capacity.places_trials:
        return [_without_gpu(r, mode) if r.simulated else _in_cluster(r, host) for r in rows]
    try:
        seen = host.launcher.find_gpus(host.store.bare, required=True)
    except EngineFailed:
        raise
    except CannotRun as error:
        cause = one_line(f"{host.url}: {error}", 1200)
        return [_without_gpu(r, mode) if r.simulated else _in_trouble(r, mode, cause) for r in rows]
    assert seen and seen.driver
    return _with_gpus(rows, seen, seen.gpus)


def _in_cluster(row: DriverRow, host: Host) -> Driver:
    try:
        node = host.launcher.find_gpus(host.store.bare, True, row.driver)
    except Unavailable as error:
        return Driver(row, skip_reason=f"{host.url}: {error}", obstacle="trouble")
    assert node
    if not is_within(node.driver, row.driver):
        return Driver(
            row, skip_reason=f"{host.url}: the node with that label has driver {node.driver}"
        )
    return replace(_on(row, node, node.gpus[:1]), uuids=())


def _on(row: DriverRow, seen: HostFacts, alike: Sequence[Gpu]) -> Driver:
    card, uuids = alike[0], tuple(gpu.uuid for gpu in alike)
    libcuda = probing.foreign_libcuda(seen)
    return Driver(row, seen.driver, card.name, uuids, capability=card.capability, libcuda=libcuda)


def _with_gpus(rows: Sequence[DriverRow], seen: HostFacts, gpus: Sequence[Gpu]) -> list[Driver]:
    version = seen.driver or ""
    mine = [row for row in rows if is_within(version, row.driver)]
    # Rows without a name would all be filed under the same version, so the closest one runs.
    by_name = {row.name: row for row in sorted(mine, key=lambda row: len(row.driver))}
    drivers = [
        _on(row, seen, [gpu for gpu in gpus if gpu.name == model])
        for row in by_name.values()
        for model in dict.fromkeys(gpu.name for gpu in gpus)
    ]
    return drivers + [_beside_gpu(row, version) for row in rows if row not in mine]


def _is_ruled_out(row: DriverRow, mode: str) -> bool:
    return mode != "auto" and row.simulated != (mode == "simulated")


def _without_gpu(row: DriverRow, mode: str, why: str = "") -> Driver:
    if _is_ruled_out(row, mode):
        return Driver(row, skip_reason=f"--gpu {mode} was given")
    return Driver(row, gpu=simgpu.GPU_NAME) if row.simulated else Driver(row, skip_reason=why)


def _in_trouble(row: DriverRow, mode: str, cause: str) -> Driver:
    """Return the skipped driver of a row whose host failed, unless `--gpu` leaves the row out."""
    if _is_ruled_out(row, mode):
        return _without_gpu(row, mode)
    return Driver(row, skip_reason=cause, obstacle="trouble")


def _beside_gpu(row: DriverRow, version: str) -> Driver:
    if row.simulated:
        return Driver(
            row, skip_reason="beside a real GPU, simulated rows run only with --gpu simulated"
        )
    return Driver(row, skip_reason=f"{row.host or 'this machine'} has driver {version}")


def _chosen(gpus: list[Gpu], devices: Sequence[str], source: str) -> list[Gpu]:
    chosen: dict[str, Gpu] = {}
    for name in map(str.strip, devices):
        found = [
            gpu
            for index, gpu in enumerate(gpus)
            if name == str(index) or (name.startswith("GPU-") and gpu.uuid.startswith(name))
        ]
        if len(found) != 1:
            present = ", ".join(f"{index} ({gpu.uuid})" for index, gpu in enumerate(gpus))
            raise BadInput(f"{source}: {name!r} does not name one GPU; there are {present}")
        chosen[found[0].uuid] = found[0]
    return list(chosen.values()) or gpus

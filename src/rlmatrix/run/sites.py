"""Matches the matrix's driver rows with what this machine has."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rlmatrix import progress
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import BadInput, CannotRun, EngineFailed, Unavailable
from rlmatrix.matrix.model import DriverRow
from rlmatrix.stack import is_within
from rlmatrix.text import one_line
from rlmatrix.trial import simgpu
from rlmatrix.trial.evidence import Gpu, Host
from rlmatrix.trial.request import Placement


@dataclass(frozen=True)
class Site:
    """Where a row's trials run: one driver and one GPU model. Or why they cannot."""

    row: DriverRow
    driver_version: str | None = None
    gpu: str | None = None
    uuids: tuple[str, ...] = ()  # none in a cluster, which chooses the cards itself
    excuse: str | None = None

    @property
    def driver(self) -> str:
        return self.row.name or self.driver_version or self.row.label

    def placement(self, gpus: int, processes: int, memory: int) -> Placement:
        return Placement(self.driver_version, self.gpu, gpus, processes, memory)


def local_sites(
    all_rows: Sequence[DriverRow], engine: Engine, mode: str, devices: Sequence[str]
) -> list[Site]:
    rows = [row for row in all_rows if not row.host]
    has_others = any(row.host and not row.simulated for row in all_rows)
    required = (mode == "real" and not has_others) or bool(devices)
    host = None if mode == "simulated" else engine.find_gpus(required)
    if not host or not host.driver:
        if not all_rows or (mode == "simulated" and not any(row.simulated for row in all_rows)):
            rows.append(DriverRow(driver="simulated"))
        return [_without_gpu(row, mode, "this machine has no GPU") for row in rows]

    if not any(is_within(host.driver, row.driver) for row in rows):
        if all_rows:
            progress.say(
                f"this driver has no row. Add under `drivers`:  - {{driver: {host.driver}}}"
            )
        rows.append(DriverRow(driver=host.driver))
    gpus = _chosen(host, devices, follow_environment=engine.name == "docker")
    return _with_gpus(rows, host.driver, gpus)


def remote_sites(rows: Sequence[DriverRow], engine: Engine, mode: str) -> list[Site]:
    if mode == "simulated":
        return [_without_gpu(row, mode, "") for row in rows]
    if engine.max_trials:
        return [_in_cluster(row, engine, mode) for row in rows]
    try:
        host = engine.find_gpus(required=True)
    except EngineFailed:
        raise
    except CannotRun as error:
        return [_without_gpu(row, mode, one_line(f"{engine.host}: {error}", 1200)) for row in rows]
    assert host and host.driver
    return _with_gpus(rows, host.driver, host.gpus)


def _with_gpus(rows: Sequence[DriverRow], driver: str, gpus: Sequence[Gpu]) -> list[Site]:
    mine = [row for row in rows if is_within(driver, row.driver)]
    # Rows without a name would all be filed under the same version, so the closest one runs.
    by_name = {row.name: row for row in sorted(mine, key=lambda row: len(row.driver))}
    sites = [
        Site(row, driver, model, tuple(gpu.uuid for gpu in gpus if gpu.name == model))
        for row in by_name.values()
        for model in dict.fromkeys(gpu.name for gpu in gpus)
    ]
    return sites + [_beside_gpu(row, driver) for row in rows if row not in mine]


def _without_gpu(row: DriverRow, mode: str, why: str) -> Site:
    if mode != "auto" and row.simulated != (mode == "simulated"):
        return Site(row, excuse=f"--gpu {mode} was given")
    return Site(row, gpu=simgpu.GPU_NAME) if row.simulated else Site(row, excuse=why)


def _beside_gpu(row: DriverRow, driver: str) -> Site:
    if row.simulated:
        return Site(row, excuse="beside a real GPU, simulated rows run only with --gpu simulated")
    return Site(row, excuse=f"{row.host or 'this machine'} has driver {driver}")


def _in_cluster(row: DriverRow, engine: Engine, mode: str) -> Site:
    if row.simulated:
        return _without_gpu(row, mode, "")
    try:
        node = engine.find_node(row.driver)
    except Unavailable as error:
        return Site(row, excuse=f"{engine.host}: {error}")
    if not is_within(node.driver, row.driver):
        return Site(row, excuse=f"{engine.host}: the node with that label has driver {node.driver}")
    return Site(row, node.driver, node.gpus[0].name)


def _chosen(host: Host, devices: Sequence[str], follow_environment: bool) -> list[Gpu]:
    """A container does not inherit CUDA_VISIBLE_DEVICES, but whoever set it meant it."""
    source = "--devices"
    if not devices and follow_environment and "CUDA_VISIBLE_DEVICES" in os.environ:
        source, devices = "CUDA_VISIBLE_DEVICES", os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    chosen: dict[str, Gpu] = {}
    for name in map(str.strip, devices):
        found = [
            gpu
            for index, gpu in enumerate(host.gpus)
            if name == str(index) or (name.startswith("GPU-") and gpu.uuid.startswith(name))
        ]
        if len(found) != 1:
            present = ", ".join(f"{index} ({gpu.uuid})" for index, gpu in enumerate(host.gpus))
            raise BadInput(f"{source}: {name!r} does not name one GPU; there are {present}")
        chosen[found[0].uuid] = found[0]
    return list(chosen.values()) or host.gpus

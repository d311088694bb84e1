"""Matches the matrix's driver rows with what this machine has."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rlmatrix import progress
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import BadInput
from rlmatrix.matrix.model import DriverRow
from rlmatrix.stack import is_within
from rlmatrix.trial import simgpu
from rlmatrix.trial.evidence import Gpu, Host


@dataclass(frozen=True)
class Site:
    """Where a row's trials run: one driver and one GPU model. Or why they cannot."""

    row: DriverRow
    driver_version: str | None = None
    gpu: str | None = None
    uuids: tuple[str, ...] = ()
    excuse: str | None = None

    @property
    def driver(self) -> str:
        return self.row.name or self.driver_version or self.row.label


def find_sites(
    rows: Sequence[DriverRow], engine: Engine, mode: str, devices: Sequence[str]
) -> list[Site]:
    host = (
        None if mode == "simulated" else engine.find_gpus(required=mode == "real" or bool(devices))
    )
    rows = list(rows)
    if not host or not host.driver:
        if not rows or (mode == "simulated" and not any(row.simulated for row in rows)):
            rows.append(DriverRow(driver="simulated"))
        why = "--gpu simulated was given" if mode == "simulated" else "this machine has no GPU"
        return [_without_gpu(row, why) for row in rows]

    gpus = _chosen(host, devices, follow_environment=engine.name == "docker")
    mine = [row for row in rows if not row.host and is_within(host.driver, row.driver)]
    if not mine:
        if rows:
            progress.say(
                f"this driver has no row. Add under `drivers`:  - {{driver: {host.driver}}}"
            )
        mine = [DriverRow(driver=host.driver)]
    # Rows without a name would all be filed under the same version, so the closest one runs.
    by_driver = {row.name: row for row in sorted(mine, key=lambda row: len(row.driver))}
    sites = [
        Site(row, host.driver, model, tuple(gpu.uuid for gpu in gpus if gpu.name == model))
        for row in by_driver.values()
        for model in dict.fromkeys(gpu.name for gpu in gpus)
    ]
    return sites + [_beside_gpu(row, host.driver) for row in rows if row not in mine]


def _without_gpu(row: DriverRow, why: str) -> Site:
    if row.host:
        return _remote(row)
    return Site(row, gpu=simgpu.GPU_NAME) if row.simulated else Site(row, excuse=why)


def _beside_gpu(row: DriverRow, driver: str) -> Site:
    if row.host:
        return _remote(row)
    if row.simulated:
        return Site(row, excuse="beside a real GPU, simulated rows run only with --gpu simulated")
    return Site(row, excuse=f"this machine has driver {driver}")


def _remote(row: DriverRow) -> Site:
    return Site(row, excuse="rows with `host` are not supported yet; run rlmatrix on that host")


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

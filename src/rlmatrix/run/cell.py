"""A cell that is ready to run: what it is measured with, and what its trials ask of the host."""

import functools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmatrix.hosts import simgpu
from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.host import Host
from rlmatrix.lock import wheels
from rlmatrix.matrix.model import DEFAULT_BASE
from rlmatrix.model.lock import Lock
from rlmatrix.model.request import Placement, Request
from rlmatrix.model.setup import Mode, Setup
from rlmatrix.model.stack import Stack
from rlmatrix.model.text import gigabytes, plural
from rlmatrix.plan.scenarios import LIMITS, Scenario
from rlmatrix.plan.workloads import Simulator, Workload
from rlmatrix.results.boundary import fingerprint, mask_for, masked_setup, rewritten
from rlmatrix.run.drivers import Driver
from rlmatrix.system import files
from rlmatrix.system.privacy import Mask

# Host memory of a process that has imported torchrl: the least, and what to wait for.
_LEAST_PER_PROCESS, _PER_SIMULATED_PROCESS, _PER_PROCESS = 200_000_000, 450_000_000, 10**9


def outline(
    stack: Stack, driver: Driver, scenario: Scenario, mode: Mode, host: Host | None
) -> Setup:
    """As much of a setup as there is without a lock."""
    row = driver.row
    setup = Setup(stack, scenario.name, row.label, driver.name, row.simulated)
    setup = masked_setup(replace(setup, remote=bool(row.host), asked_by=scenario.asked_by))
    if driver.skip_reason or not host:
        return setup
    return replace(
        setup,
        driver_version=driver.version,
        gpu=driver.gpu,
        platform=row.platform or host.platform,
        engine=host.engine,
        mode=str(mode),
        expect=scenario.expect,
        uses=scenario.uses,
    )


@dataclass(frozen=True, eq=False)
class Cell:
    lock: Lock
    driver: Driver
    scenario: Scenario
    mode: Mode
    host: Host | None = None  # None for a cell that is only written out
    asked_as: Stack | None = None
    base_image: str = DEFAULT_BASE

    @functools.cached_property
    def workload(self) -> Workload:
        return self.scenario.workload.fitted_to(self.lock.stack, self.driver.row.simulated)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """As the trials get them. Those of `setup` are masked."""
        lock, row = self.lock, self.driver.row
        settings = replace(self.scenario, workload=self.workload).settings
        settings |= {"ipc": row.ipc} if row.simulated else {}
        settings |= {"libcuda": self.driver.libcuda} if self.driver.libcuda else {}
        if lock.base and self.base_image != DEFAULT_BASE:
            settings["base_image"] = self.base_image
        return settings

    @functools.cached_property
    def mask(self) -> Mask:
        """Hides this cell's credentials, wherever its trials quote them."""
        return mask_for(
            self.settings, [*self.scenario.passed_secrets(), *self.workload.credentials]
        )

    @functools.cached_property
    def setup(self) -> Setup:
        lock = self.lock
        setup = replace(
            outline(lock.stack, self.driver, self.scenario, self.mode, self.host),
            lock=lock.digest,
            code=self._code_digest(),
            settings=self.settings,
            python_build=lock.python_build,
            base=lock.base,
            asked_as=self.asked_as,
        )
        return masked_setup(setup)

    def _code_digest(self) -> str:
        is_simulated, parts = self.driver.row.simulated, []
        # Outside a container, a trial also imports from folders that are not copied for it.
        is_contained = not self.host or self.host.engine not in ("venv", "current")
        folders = [*filter(os.path.isabs, self.scenario.env.get("PYTHONPATH", "").split(":"))]
        if folders and not is_contained:
            parts.append(files.digest_of_modules(map(Path, folders)))
        # What is masked may still change the outcome, as the address of a model does.
        if rewritten(self.settings, mask_for(self.settings).credentials_in) != self.settings:
            parts.append(fingerprint(json.dumps(self.settings, sort_keys=True)))
        simulator = Simulator(simgpu.code_digest(), simgpu.REVISION) if is_simulated else None
        return self.workload.code_with(simulator, *parts)

    def obstacle(self, host: Host) -> str | None:
        scenario, cards = self.scenario, len(self.driver.uuids)
        if 0 < cards < scenario.gpus:
            return f"needs {plural(scenario.gpus, 'GPU')}, and has {cards}"
        least = self.workload.processes * _LEAST_PER_PROCESS
        if least > host.capacity.memory and not scenario.memory:
            return f"needs at least {gigabytes(least)} of memory, and the host has less"
        return self.workload.obstacle(is_on_windows=host.platform == "wsl2")

    @property
    def _gpus(self) -> int:
        useful = self.workload.useful_gpus
        at_hand = useful if self.driver.row.simulated else min(useful, len(self.driver.uuids))
        return max(self.scenario.gpus, at_hand)

    @property
    def need(self) -> Need:
        simulated, processes = self.driver.row.simulated, self.workload.processes
        usual = processes * (_PER_SIMULATED_PROCESS if simulated else _PER_PROCESS)
        gpus = 0 if simulated else self._gpus
        optional_gpus = max(0, gpus - self.scenario.gpus)
        return Need(
            processes, self.scenario.memory or usual, gpus, self.driver.uuids, optional_gpus
        )

    def request(self, seed: int, gpus: Sequence[str]) -> Request:
        scenario, driver, need = self.scenario, self.driver, self.need
        simulated, env = driver.row.simulated, dict(scenario.env)
        if simulated:
            env.update(RLMATRIX_SIM_GPUS=str(self._gpus), RLMATRIX_SIM_IPC=driver.row.ipc)
            if driver.row.platform:
                env["RLMATRIX_SIM_PLATFORM"] = driver.row.platform
        elif gpus and (chosen := env.get("CUDA_VISIBLE_DEVICES")):
            # Among the trial's own GPUs on every host, as in a container.
            own = {str(index): uuid for index, uuid in enumerate(gpus)}
            env["CUDA_VISIBLE_DEVICES"] = ",".join(own[i] for i in chosen.split(",") if i in own)
        if scenario.is_checked:
            env["RLMATRIX_CHECK"] = "1"
        limits = {name: getattr(scenario, name) for name in LIMITS}
        packages = wheels.carried_files(self.lock)
        usual = Request(
            self.workload.arguments,
            self.workload.files_beside(packages),
            env | self.workload.env,
            seed,
            **limits,
            placement=Placement(driver.version, driver.gpu, need.gpus, need.cores, need.memory),
            trace=self.mode.trace,
            debug=self.mode.debug,
            simulated=simulated,
            gpus=None if simulated else gpus,
            packages=packages,
            artifacts=scenario.artifacts,
            passed=scenario.passed_variables(),
        )
        return self.workload.shaping(usual)

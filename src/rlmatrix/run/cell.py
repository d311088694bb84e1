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
from rlmatrix.results.boundary import fingerprint, mask_for, masked_setup, with_text_replaced
from rlmatrix.run.drivers import Driver
from rlmatrix.system import files
from rlmatrix.system.privacy import Mask

# Host memory of a process that has imported torchrl: the least, and what to wait for.
_LEAST_PER_PROCESS = 200_000_000
_PER_SIMULATED_PROCESS = 450_000_000
_PER_PROCESS = 10**9


def outline(
    stack: Stack, driver: Driver, scenario: Scenario, mode: Mode, host: Host | None
) -> Setup:
    """Return as much of a setup as is known without a lock."""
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
    """A locked stack, a driver and a scenario, with the host that runs them."""

    lock: Lock
    driver: Driver
    scenario: Scenario
    mode: Mode
    host: Host | None = None  # None for a cell that is only written out
    asked_as: Stack | None = None
    base_image: str = DEFAULT_BASE

    @functools.cached_property
    def workload(self) -> Workload:
        return self.scenario.workload.fitted_to(
            self.lock.stack, simulated=self.driver.row.simulated
        )

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The settings as the trials get them. Those of `setup` are masked."""
        settings = replace(self.scenario, workload=self.workload).settings
        if self.driver.row.simulated:
            settings["ipc"] = self.driver.row.ipc
        if self.driver.libcuda:
            settings["libcuda"] = self.driver.libcuda
        if self.lock.base and self.base_image != DEFAULT_BASE:
            settings["base_image"] = self.base_image
        return settings

    @functools.cached_property
    def mask(self) -> Mask:
        """The mask that hides this cell's credentials, wherever its trials quote them."""
        return mask_for(
            self.settings, [*self.scenario.passed_secrets(), *self.workload.credentials]
        )

    @functools.cached_property
    def setup(self) -> Setup:
        """What its trials are measured with, masked as it is stored."""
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
        """Return a digest that changes with the code that a trial runs."""
        parts = []
        # Outside a container, a trial also imports from folders that are not copied for it.
        is_contained = not self.host or self.host.engine not in ("venv", "current")
        python_path = self.scenario.env.get("PYTHONPATH", "").split(":")
        folders = [Path(folder) for folder in python_path if os.path.isabs(folder)]
        if folders and not is_contained:
            parts.append(files.digest_of_modules(folders))
        # What is masked may still change the outcome, as the address of a model does.
        masked_settings = with_text_replaced(self.settings, mask_for(self.settings).credentials_in)
        if masked_settings != self.settings:
            parts.append(fingerprint(json.dumps(self.settings, sort_keys=True)))
        simulator = None
        if self.driver.row.simulated:
            simulator = Simulator(simgpu.code_digest(), simgpu.REVISION)
        return self.workload.code_with(simulator, *parts)

    def obstacle(self, host: Host) -> str | None:
        """Return why the host cannot run this cell, or None if it can."""
        scenario = self.scenario
        cards = len(self.driver.uuids)
        if 0 < cards < scenario.gpus:
            return f"needs {plural(scenario.gpus, 'GPU')}, and has {cards}"
        least = self.workload.processes * _LEAST_PER_PROCESS
        if least > host.capacity.memory and not scenario.memory:
            return f"needs at least {gigabytes(least)} of memory, and the host has less"
        return self.workload.obstacle(is_on_windows=host.platform == "wsl2")

    @property
    def _gpus(self) -> int:
        """How many GPUs a trial gets: those it requires, or as many as it can use of those here."""
        useful = self.workload.useful_gpus
        at_hand = useful if self.driver.row.simulated else min(useful, len(self.driver.uuids))
        return max(self.scenario.gpus, at_hand)

    @property
    def need(self) -> Need:
        """The cores, memory and real GPUs that one trial asks of the host."""
        is_simulated = self.driver.row.simulated
        processes = self.workload.processes
        per_process = _PER_SIMULATED_PROCESS if is_simulated else _PER_PROCESS
        gpus = 0 if is_simulated else self._gpus
        return Need(
            cores=processes,
            memory=self.scenario.memory or processes * per_process,
            gpus=gpus,
            among=self.driver.uuids,
            optional_gpus=max(0, gpus - self.scenario.gpus),
        )

    def request(self, seed: int, gpus: Sequence[str]) -> Request:
        """Return what the host is asked for one trial, with this seed and on these GPUs."""
        scenario = self.scenario
        driver = self.driver
        need = self.need
        simulated = driver.row.simulated
        env = self._env(gpus)
        limits = {name: getattr(scenario, name) for name in LIMITS}
        packages = wheels.carried_files(self.lock)
        usual = Request(
            self.workload.arguments,
            self.workload.files_not_hiding(packages),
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

    def _env(self, gpus: Sequence[str]) -> dict[str, str]:
        """Return the scenario's variables, with those that set up the GPU and the checks."""
        row = self.driver.row
        env = dict(self.scenario.env)
        if row.simulated:
            env["RLMATRIX_SIM_GPUS"] = str(self._gpus)
            env["RLMATRIX_SIM_IPC"] = row.ipc
            if row.platform:
                env["RLMATRIX_SIM_PLATFORM"] = row.platform
        elif gpus and env.get("CUDA_VISIBLE_DEVICES"):
            # The indices count among the trial's own GPUs on every host, as in a container.
            by_index = {str(index): uuid for index, uuid in enumerate(gpus)}
            indices = env["CUDA_VISIBLE_DEVICES"].split(",")
            visible = [by_index[index] for index in indices if index in by_index]
            env["CUDA_VISIBLE_DEVICES"] = ",".join(visible)
        if self.scenario.is_checked:
            env["RLMATRIX_CHECK"] = "1"
        return env

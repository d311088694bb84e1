"""One cell on this machine: what its trials ask of the engine, and what is kept of each."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmatrix import files
from rlmatrix.engines import checks
from rlmatrix.outcome import signature
from rlmatrix.outcome.classify import classify
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.results.records import Setup, Trial, now
from rlmatrix.run.resources import Need
from rlmatrix.run.sites import Site
from rlmatrix.text import gigabytes, one_line, plural, printable
from rlmatrix.trial import simgpu
from rlmatrix.trial.evidence import Evidence
from rlmatrix.trial.request import Request
from rlmatrix.verdict import Verdict

LIMITS = ("timeout", "shm", "memory", "descriptors")
# Host memory of a process that has imported torchrl: the least, and what to wait for.
_LEAST_PER_PROCESS = 200_000_000
_PER_PROCESS = {"simulated": 450_000_000, "real": 1_000_000_000}
_PATH_PREFIX = re.compile(
    r'(?<![\w/.])/[^\s"]*/((site|dist)-packages|harness|work|python3\.\d+)/(\./)?'
)


@dataclass
class CellRun:
    site: Site
    scenario: Scenario
    setup: Setup
    goal: int
    have: int = 0  # trials that count towards the goal

    def obstacle(self, host_memory: int) -> str | None:
        if 0 < len(self.site.uuids) < self.scenario.entry.gpus:
            return (
                f"needs {plural(self.scenario.entry.gpus, 'GPU')}, and has {len(self.site.uuids)}"
            )
        is_on_windows = self.setup.platform == "wsl2" and not self.setup.simulated
        if (
            is_on_windows
            and self.setup.settings.get("room")
            and not self.setup.settings["hide_gpu"]
        ):
            return "on WSL2 a full GPU spills into host memory, so it needs `with: {room: 0}`"
        least = self.scenario.processes(self.setup.simulated) * _LEAST_PER_PROCESS
        if least > host_memory and not self.scenario.memory:
            return f"needs at least {gigabytes(least)} of memory, and the host has less"
        return None

    def need(self) -> Need:
        simulated = self.setup.simulated
        processes = self.scenario.processes(simulated)
        memory = (
            self.scenario.memory or processes * _PER_PROCESS["simulated" if simulated else "real"]
        )
        return Need(
            processes, memory, 0 if simulated else self.scenario.entry.gpus, self.site.uuids
        )

    def request(self, seed: int, gpus: Sequence[str], cores_folder: Path | None = None) -> Request:
        scenario, simulated = self.scenario, self.setup.simulated
        settings, env = scenario.settings(simulated), dict(scenario.env)
        if scenario.builtin:
            module = scenario.builtin.module
            arguments = ["-m", "rlmatrix_harness.scenarios", module, json.dumps(settings)]
        else:
            arguments = [f"./{next(iter(scenario.files))}", *scenario.entry.args]
        if not simulated and (chosen := env.get("CUDA_VISIBLE_DEVICES")):
            # Among the trial's own GPUs on every engine, as in a container.
            own = {str(index): uuid for index, uuid in enumerate(gpus)}
            mapped = ",".join(own[i] for i in chosen.split(",") if i in own)
            env["CUDA_VISIBLE_DEVICES"] = mapped if gpus else chosen
        if settings.get("hide_gpu"):
            env["CUDA_VISIBLE_DEVICES"] = ""
        if simulated:
            env.update(
                RLMATRIX_SIM_GPUS=str(scenario.entry.gpus), RLMATRIX_SIM_IPC=self.site.row.ipc
            )
        debug, need = "debug" in self.setup.mode, self.need()
        return Request(
            arguments,
            scenario.files,
            env,
            seed,
            **{name: getattr(scenario, name) for name in LIMITS},
            placement=self.site.placement(need.gpus, need.cores, need.memory),
            trace="untraced" not in self.setup.mode,
            debug=debug,
            simulated=simulated,
            gpus=None if simulated else gpus,
            keep_cores_in=cores_folder if debug else None,
        )

    def trial(self, trial_id: str, seed: int, evidence: Evidence) -> Trial:
        verdict = self._ran_elsewhere(evidence) or classify(evidence)
        holders = evidence.context_holders
        calls = Counter(_call_that_took_context(each.context_stack) for each in holders)
        return Trial(
            id=trial_id,
            finished=now(),
            outcome=verdict.outcome,
            seed=seed,
            signature=verdict.signature,
            lines=tuple(printable(_without_host_paths(line))[:300] for line in verdict.lines),
            reason=verdict.reason and one_line(_without_host_paths(verdict.reason)),
            step=verdict.step,
            seconds=round(evidence.seconds, 1),
            traced=evidence.traced,
            gpu_uuids=() if self.setup.simulated else tuple(gpu.uuid for gpu in evidence.host.gpus),
            cuda_contexts=len(holders) if evidence.host.gpus else None,
            context_calls=tuple(f"{count} in {call}" for call, count in calls.most_common()),
        )

    def _ran_elsewhere(self, evidence: Evidence) -> Verdict | None:
        """Nothing is filed under a driver or a GPU that the trial did not see."""
        host, site = evidence.host, self.site
        seen = {gpu.name for gpu in host.gpus}
        if self.setup.simulated:
            problem = f"the simulated GPU did not load: {host.gpu_error or 'no answer'}"
            return None if seen == {simgpu.GPU_NAME} else Verdict("not-run", lines=(problem,))
        if fault := checks.gpu_problem(host):
            return Verdict("environment", lines=(f"the trial had no GPU: {fault}",))
        if (host.driver, seen) != (site.driver_version, {site.gpu}):
            problem = f"the trial saw driver {host.driver} and {', '.join(sorted(seen))}"
            return Verdict("not-run", lines=(problem,))
        if {each.context_gpu for each in evidence.context_holders} - {g.uuid for g in host.gpus}:
            problem = "the workload chose a GPU that was not the trial's; name it with --devices"
            return Verdict("not-run", lines=(problem,))
        return None


def measured_with(site: Site, scenario: Scenario) -> dict[str, Any]:
    """The code and settings of a setup. Trials pool only while these stay the same."""
    simulated, entry = site.row.simulated, scenario.entry
    settings = {
        **scenario.settings(simulated),
        **{name: getattr(scenario, name) for name in (*LIMITS, "env")},
        **{name: getattr(entry, name) for name in ("gpus", "args", "requires")},
        "ipc": site.row.ipc if simulated else None,
    }
    return {
        "code": files.digest(scenario.code_digest, simulated and simgpu.code_digest()),
        "settings": {name: value for name, value in settings.items() if value or value == 0},
    }


def _call_that_took_context(stack: str | None) -> str:
    """torch's own frame says only how; its caller says why."""
    lines = (stack or "").splitlines()
    callers = "\n".join(line for line in lines if "-packages/torch/" not in line)
    return signature.place_in_traceback(callers) or "an unknown call"


def _without_host_paths(line: str) -> str:
    """Results get published, and a path is no use on another machine."""
    return _PATH_PREFIX.sub("", line)

"""The built-in scenarios: their settings, and what each needs of the host."""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rlmatrix.matrix.section import Section
from rlmatrix.matrix.values import Seconds, one_of
from rlmatrix.system import harness


class Settings(Section):
    """Defaults are for a real GPU."""

    start_method: Annotated[str, one_of("spawn", "fork", "forkserver")] = "spawn"
    workers: int = Field(2, ge=1, le=64)

    @property
    def processes(self) -> int:
        return 1 + self.workers


class NativePpo(Settings):
    workers: int = Field(0, ge=0, le=64)
    steps: int = Field(2048, ge=1, le=10_000_000)


class PpoSoak(NativePpo):
    duration: Seconds = 120
    threads: int = Field(4, ge=0, le=64)
    churn: int = Field(8, ge=0, le=1000)
    episode_steps: int = Field(5, ge=1, le=1_000_000)
    no_cuda_sync: bool = False


class CpuFanout(Settings):
    collectors: int = Field(4, ge=1, le=16)
    workers: int = Field(4, ge=1, le=16)
    room: int = Field(8, ge=0, le=1000)
    batches: int = Field(3, ge=1, le=100_000)
    hide_gpu: bool = False

    @property
    def processes(self) -> int:
        return 1 + self.collectors * (1 + self.workers)


class ChildCuda(Settings):
    batches: int = Field(3, ge=1, le=100_000)
    only_policy: bool = False


def _a_case(words: str) -> str:
    return harness.checked_case(words) if words else ""


def _a_function(name: str) -> str:
    if name and not re.fullmatch(r"(?a)[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*", name):
        raise ValueError(f"{name[:80]!r} is not MODULE:FUNCTION, such as myrl.envs:make")
    return name


class Stress(Section):
    case: Annotated[str, AfterValidator(_a_case)] = ""
    fresh: bool = False
    users_env: Annotated[str, AfterValidator(_a_function)] = Field("", alias="env")
    known_bugs: Literal["all", "unfixed", "none"] = "all"

    @property
    def processes(self) -> int:
        return 10  # of the largest case


@dataclass(frozen=True)
class Builtin:
    """A built-in scenario: its module in the harness, its settings and their defaults."""

    module: str
    model: type[Settings | Stress]
    preset: dict[str, Any] = field(default_factory=dict)
    smaller: dict[str, Any] = field(default_factory=dict)  # on the simulated GPU
    expect: str | None = None
    on_cpu: dict[str, Any] | None = None  # for a torch without CUDA; None if it needs CUDA
    trials: int = 3
    builds_on: tuple[str, ...] = ()  # other modules of scenarios
    is_default: bool = True  # runs where a matrix lists no scenarios
    looks_for: tuple[str, ...] = ()  # the table's columns in which its passing is a ✓

    def settings(
        self, given: dict[str, Any], *, simulated: bool = False, has_cuda: bool = True
    ) -> Settings | Stress:
        """Return the checked settings: those given, over the preset, over the GPU's defaults."""
        defaults: dict[str, Any] = {}
        if simulated:
            defaults.update(self.smaller)
        if not has_cuda and self.on_cpu:
            defaults.update(self.on_cpu)
        return self.model.model_validate({**defaults, **self.preset, **given})


_SHORT = {"steps": 256}
_NARROW = {"collectors": 2, "workers": 2, "room": 5}
_PPO = Builtin("native_ppo", NativePpo, smaller=_SHORT, looks_for=("segfault",))
_SOAK = replace(_PPO, module="ppo_soak", model=PpoSoak, builds_on=("native_ppo",), is_default=False)
_FANOUT = Builtin("cpu_fanout", CpuFanout, smaller=_NARROW, on_cpu={"room": 0}, looks_for=("OOM",))
_CHILD_CUDA = Builtin("child_cuda", ChildCuda, looks_for=("child CUDA",))
BUILTINS = {
    "native-ppo": _PPO,
    "native-ppo-1-worker": replace(_PPO, preset={"workers": 1}),
    "native-ppo-4-workers": replace(_PPO, preset={"workers": 4}),
    "cpu-fanout": _FANOUT,
    "cpu-fanout-hidden": replace(_FANOUT, preset={"hide_gpu": True}, on_cpu={}, looks_for=()),
    "child-cuda": _CHILD_CUDA,
    "child-cuda-policy": replace(_CHILD_CUDA, preset={"only_policy": True}),
    "child-cuda-fork": replace(_CHILD_CUDA, preset={"start_method": "fork"}, expect="child-cuda"),
    "worker-death": Builtin("worker_death", Settings, on_cpu={}),
    "stress": Builtin("stress", Stress, on_cpu={}, trials=100),
    "native-ppo-soak": _SOAK,
    "native-ppo-soak-no-sync": replace(_SOAK, preset={"no_cuda_sync": True}),
}

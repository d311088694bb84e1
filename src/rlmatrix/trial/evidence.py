"""The evidence that the harness's supervisor writes, format 1."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rlmatrix.errors import Unavailable


class _Record(BaseModel):
    model_config = ConfigDict(extra="allow")


class Moment(_Record):
    at: float  # seconds since the workload started
    step: int | None = None


class Frame(_Record):
    library: str | None
    offset: int
    symbol: str | None = None

    def __str__(self) -> str:
        place = f"{self.library}+{self.offset:#x}" if self.library else f"{self.offset:#x}"
        return f"{place} {self.symbol or ''}".rstrip()


class Fault(Moment):
    signal: str
    address: int | None = None
    mapping: str | None = None
    frames: list[Frame] = []


class Error(Moment):
    pid: int
    text: str
    ignored: bool = False  # by Python: in a destructor or an exit handler


class Stop(Moment):
    stalled: bool
    reports_progress: bool
    silent_for: float
    phase: str | None = None


class GaveUp(Moment):
    reason: str


class Process(_Record):
    pid: int
    parent: int | None = None
    command: str = ""
    role: str | None = None
    ended: Moment | None = None
    exit_code: int | None = None
    signal: str | None = None
    received: dict[str, float] = {}
    killed_for: str | None = None
    left_behind: bool = False
    exit_was_planned: bool = False
    fault: Fault | None = None
    python_stack: str | None = None
    native_stacks: list[list[Frame]] = []
    took_context: bool = False
    context_gpu: str | None = None
    context_stack: str | None = None

    @property
    def label(self) -> str:
        return f"process {self.pid} ({self.role})" if self.role else f"process {self.pid}"


class Gpu(_Record):
    name: str
    uuid: str
    memory: int
    capability: str


class Host(_Record):
    kernel: str | None = None
    platform: str = "linux"
    python: str | None = None
    packages: dict[str, str] = {}
    driver: str | None = None
    cuda: str | None = None
    gpus: list[Gpu] = []
    libcuda: str | None = None
    gpu_error: str | None = None
    descriptors: tuple[int, int] | None = None  # the soft and the hard limit


class Evidence(_Record):
    format: Literal[1] = 1
    seconds: float = 0
    traced: bool = False
    contained: bool = False
    isolated: bool = False
    host: Host = Host()
    processes: list[Process] = []
    errors: list[Error] = []
    stopped: Stop | None = None
    not_run: GaveUp | None = None
    step: int | None = None
    facts: dict[str, Any] = {}
    oom_kills: int = 0
    peak_memory: dict[str, int | None] = {}
    memory_over_time: list[list[float | None]] = []  # seconds, then host, shm and GPU bytes
    leaked_semaphores: int = 0
    output: str = ""

    @property
    def context_holders(self) -> list[Process]:
        return [each for each in self.processes if each.took_context and each.role != "helper"]

    @classmethod
    def parse(cls, data: bytes) -> "Evidence":
        try:
            # Bytes that were not UTF-8 arrive as lone surrogates, which no file could hold.
            text = json.dumps(json.loads(data), ensure_ascii=False)
            return cls.model_validate_json(text.encode(errors="replace"))
        except ValueError:
            raise Unavailable("the trial's evidence is damaged") from None

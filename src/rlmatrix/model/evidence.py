"""The evidence that the harness's supervisor writes, format 1.

An export carries this module beside the classifier, so both need only the standard library.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

_MOST_ON_AN_IDLE_GPU = 2**30


@dataclass(kw_only=True)
class Moment:
    """When something happened in a trial."""

    at: float  # seconds since the workload started
    step: int | None = None


@dataclass(kw_only=True)
class Frame:
    """One frame of a native stack."""

    library: str | None
    offset: int
    symbol: str | None = None

    def __str__(self) -> str:
        place = f"{self.library}+{self.offset:#x}" if self.library else f"{self.offset:#x}"
        return f"{place} {self.symbol or ''}".rstrip()


@dataclass(kw_only=True)
class Fault(Moment):
    """A crash: its signal, and where the process was when it came."""

    signal: str
    address: int | None = None
    mapping: str | None = None
    frames: list[Frame] = field(default_factory=list)
    overflow_in: str | None = None  # the function that recurs, if the stack overflowed


@dataclass(kw_only=True)
class Error(Moment):
    """An exception, with its traceback as Python prints it."""

    pid: int
    text: str
    ignored: bool = False  # by Python: in a destructor or an exit handler
    types: list[str] = field(default_factory=list)  # its class, and that one's bases
    signal: str | None = None  # whose handler raised it


@dataclass(kw_only=True)
class Stop(Moment):
    """The supervisor stopped a trial that had stalled or run out of time."""

    stalled: bool
    reports_progress: bool
    silent_for: float
    phase: str | None = None


@dataclass(kw_only=True)
class GaveUp(Moment):
    """The harness found that the workload cannot be run here."""

    reason: str


@dataclass(kw_only=True)
class Process:
    """One process of a trial, and how it ended."""

    pid: int
    parent: int | None = None
    command: str = ""
    role: str | None = None
    ended: Moment | None = None
    exit_code: int | None = None
    signal: str | None = None
    received: dict[str, float] = field(default_factory=dict)  # from a process of the trial
    killed_for: str | None = None
    left_behind: bool = False
    exit_was_planned: bool = False
    ended_its_group: bool = False  # from its main thread, as programs do to end their workers
    exit_error: Error | None = None  # what it was handling or said when it last asked to exit
    unnoticed: bool = False  # no process of the trial read its status
    began_work: bool = True  # false for a worker that has not reached its target
    was_busy: bool = False  # when the trial was stopped
    fault: Fault | None = None
    python_stack: str | None = None
    native_stacks: list[list[Frame]] = field(default_factory=list)
    took_context: bool = False
    context_gpu: str | None = None
    context_stack: str | None = None

    @property
    def label(self) -> str:
        return f"process {self.pid} ({self.role})" if self.role else f"process {self.pid}"


@dataclass(kw_only=True)
class TestRun:
    """The run of one test, or pytest's import of one file of them."""

    name: str
    at: float
    ended: float | None = None  # None if pytest did not survive it
    status: Literal["pass", "failed", "skipped"] | None = None  # as pytest has it
    errors: list[Error] = field(default_factory=list)  # unless it passed. Its own comes last
    not_run: str | None = None


@dataclass(kw_only=True)
class CollectorUse:
    """One collector of the user's program: where and how it was made, and what it delivered."""

    file: str
    line: int
    function: str
    options: dict[str, Any]  # in the words of a case of `stress`, as are its calls
    calls: list[str]
    batches: int
    batches_checked: int
    frames_a_second: float | None = None
    seconds_of_checks: float = 0  # of CPU time
    breaches: dict[str, str] = field(default_factory=dict)  # by check
    doubts: list[str] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)  # by entry, of its first batch

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_unchecked(self) -> bool:
        return self.batches > 0 and not self.batches_checked


@dataclass(kw_only=True)
class Warned:
    """A warning, and the process that gave it."""

    pid: int
    text: str


@dataclass(kw_only=True)
class Gpu:
    name: str
    uuid: str
    memory: int
    capability: str


@dataclass(kw_only=True)
class HostFacts:
    """The system, the packages and the GPUs that a trial saw."""

    kernel: str | None = None
    platform: str = "linux"
    python: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    driver: str | None = None
    cuda: str | None = None
    gpus: list[Gpu] = field(default_factory=list)
    libcuda: str | None = None
    gpu_error: str | None = None
    descriptors: tuple[int, int] | None = None  # the soft and the hard limit


@dataclass(kw_only=True)
class Evidence:
    """All that a trial left, from which `outcome` decides it."""

    format: Literal[1] = 1
    seconds: float = 0
    traced: bool = False
    sanitized: bool = False
    contained: bool = False
    isolated: bool = False
    host: HostFacts = field(default_factory=HostFacts)
    processes: list[Process] = field(default_factory=list)
    errors: list[Error] = field(default_factory=list)
    stopped: Stop | None = None
    not_run: GaveUp | None = None
    # When each simulated copy was asked for that was then read before it had arrived.
    early_reads: list[float] = field(default_factory=list)
    step: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    collectors: list[CollectorUse] = field(default_factory=list)
    first_batch_at: float | None = None  # of any of those
    warnings: list[Warned] = field(default_factory=list)  # of the future, in any process
    oom_kills: int = 0
    peak_memory: dict[str, int | None] = field(default_factory=dict)
    # By card, the bytes that were still in use when every process of the trial had ended.
    others_gpu_memory: dict[str, int] = field(default_factory=dict)
    # Seconds, then host, shm and GPU bytes.
    memory_over_time: list[list[float | None]] = field(default_factory=list)
    leaked_semaphores: int = 0
    output: str = ""
    notes: list[str] = field(default_factory=list)
    tests: list[TestRun] | None = None  # None unless the workload is a suite
    collected: list[str] = field(default_factory=list)
    earlier_sessions: "list[Evidence]" = field(default_factory=list)  # which a test each ended

    @property
    def main_process(self) -> Process | None:
        for process in self.processes:
            if process.role == "main":
                return process
        return None

    @property
    def context_holders(self) -> list[Process]:
        """The workload's processes that took a CUDA context."""
        return [
            process
            for process in self.processes
            if process.took_context and process.role != "helper"
        ]

    @property
    def busy_gpus(self) -> dict[str, int]:
        """The cards that other work is using, each with the bytes that it holds."""
        held = self.others_gpu_memory.items()
        return {uuid: size for uuid, size in held if size > _MOST_ON_AN_IDLE_GPU}

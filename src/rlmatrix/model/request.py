"""One trial, as a host is asked to run it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

# On top of its timeout: waiting out a silence, waking the GPU, taking stacks, ending what is left.
SUPERVISOR_ALLOWANCE = 360
_SHORTEST_STALL_SECONDS = 5
_LONGEST_STALL_SECONDS = 30
# The limit on open files, unless a scenario sets one. Hosts' own range from 1024 to a billion.
USUAL_DESCRIPTORS = 16384


@dataclass(frozen=True)
class Placement:
    """What a trial needs of a node, on a host that has several."""

    driver: str | None = None  # a version or a branch
    gpu_model: str | None = None
    gpus: int = 1
    processes: int = 1
    memory: int = 2**28


@dataclass(frozen=True)
class Suite:
    """How to run a workload that is a suite of tests."""

    timeout: float  # for each test
    only: str | None = None  # a test's id


@dataclass(frozen=True)
class Request:
    arguments: Sequence[str]  # to `program`
    files: Mapping[str, Path] = field(default_factory=dict)  # copies, which never change
    env: Mapping[str, str] = field(default_factory=dict)
    seed: int = 0
    timeout: float = 600
    memory: int | None = None
    shm: int = 2**30
    descriptors: int | None = None
    trace: bool = True
    debug: bool = False
    simulated: bool = False
    # The UUIDs of the real GPUs to attach. Empty for all that there are, None for none.
    gpus: Sequence[str] | None = None
    isolate: bool = True
    keep_cores_in: Path | None = None
    keep_as: str | None = None  # a name for its container or folder, which stays unless it passes
    placement: Placement = field(default_factory=Placement)
    on_progress: Callable[[str], None] | None = None  # is told the trial's phase and step
    on_output: Callable[[int, str], None] | None = None  # gets numbered pieces, some of them twice
    # Whether, once the run is interrupted, the workload reports what it has and ends. A file
    # called `wrap-up` in its working folder tells it so.
    can_wrap_up: bool = False
    program: str = "python"
    packages: Mapping[str, Path] = field(default_factory=dict)  # files that join the stack's
    suite: Suite | None = None
    artifacts: Sequence[str] = ()
    keep_artifacts_in: Path | None = None
    room_for_artifacts: int = 100 * 2**20
    # From `pass_env`. Each launcher hands these over apart from the rest, which gets stored.
    passed: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def passed_json(self) -> str:
        return json.dumps(dict(self.passed))

    def as_json(self, *, contained: bool, watch_memory: bool = False) -> str:
        """Return the text of request.json, which the supervisor reads.

        `watch_memory` has the supervisor enforce the limit even in a container.
        """
        stall = min(_LONGEST_STALL_SECONDS, max(_SHORTEST_STALL_SECONDS, self.timeout / 4))
        request = {
            "format": 1,
            "arguments": list(self.arguments),
            "env": dict(self.env),
            "gpu": self.simulated or self.gpus is not None,
            "stall": stall,
            "contained": contained,
            "usual_descriptors": USUAL_DESCRIPTORS,
            "prints_progress": bool(self.on_progress),
            "streams": bool(self.on_output),
            "suite": asdict(self.suite) if self.suite else None,
            "artifacts": list(self.artifacts),
            "watch_memory": watch_memory or not contained,
            "seed": self.seed,
            "timeout": self.timeout,
            "memory": self.memory,
            "shm": self.shm,
            "descriptors": self.descriptors,
            "trace": self.trace,
            "debug": self.debug,
            "simulated": self.simulated,
            "isolate": self.isolate,
            "program": self.program,
            "room_for_artifacts": self.room_for_artifacts,
        }
        return json.dumps(request)

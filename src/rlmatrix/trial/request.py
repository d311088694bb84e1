"""One trial as an engine is asked to run it, and the files that it needs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rlmatrix.trial import harness, simgpu

# On top of its timeout: waking the GPU, taking stacks and ending what is left.
SUPERVISOR_ALLOWANCE = 240
_STALL_SECONDS = (5, 30)


@dataclass(frozen=True)
class Request:
    arguments: Sequence[str]  # to Python
    files: Mapping[str, Path] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    seed: int = 0
    timeout: float = 600
    memory: int | None = None
    shm: int = 2**30
    trace: bool = True
    debug: bool = False
    simulated: bool = False
    # The UUIDs of the real GPUs to attach. Empty for all that there are, None for none.
    gpus: Sequence[str] | None = None
    isolate: bool = True
    keep_cores_in: Path | None = None

    def payload(self, contained: bool) -> dict[str, Path | bytes]:
        """The trial's folder. Only a simulated trial gets the simulated library."""
        shortest, longest = _STALL_SECONDS
        request = {
            "format": 1,
            "arguments": [*self.arguments],
            "env": {**self.env},
            "gpu": self.simulated or self.gpus is not None,
            "stall": min(longest, max(shortest, self.timeout / 4)),
            "contained": contained,
            "isolate": self.isolate,
            **{
                name: getattr(self, name)
                for name in ("seed", "timeout", "memory", "shm", "trace", "debug", "simulated")
            },
        }
        return {
            "request.json": json.dumps(request).encode(),
            **{f"harness/{name}": text for name, text in harness.sources().items()},
            **{f"work/{name}": path for name, path in self.files.items()},
            **{
                f"simgpu/{n}": path
                for n, path in (simgpu.libraries() if self.simulated else {}).items()
            },
        }

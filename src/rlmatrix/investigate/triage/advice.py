"""What the results say about a reported failure, and what to do next."""

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlmatrix.investigate.triage.setups import Named, Reported
from rlmatrix.matrix.axes import Included
from rlmatrix.model.stack import CORE_AXES, CORE_PACKAGES, Stack
from rlmatrix.model.verdict import FAILURES, Verdict
from rlmatrix.model.versions import is_within, natural
from rlmatrix.outcome.signature import parts_of
from rlmatrix.plan import catalog
from rlmatrix.results.cells import CellResult
from rlmatrix.results.folders import repro_command

_REMEDIES = {
    "segfault": "Run it under gdb or `rlmatrix run --debug` on the GPU, then try another driver.",
    "gpu-oom": 'If every device is cpu, set CUDA_VISIBLE_DEVICES="". If not, use fewer processes.',
    "child-cuda": "Use the spawn start method. If IPC fails, as on WSL2, send CPU tensors.",
    "host-oom": "Use fewer workers, or give the host or the container more memory.",
    "shm": "Give /dev/shm more room: --shm-size in Docker, a Memory emptyDir in Kubernetes.",
    "hang": "Look for a worker that died, and take every process's stack.",
    "cuda-error": "Set CUDA_LAUNCH_BLOCKING=1, so that the traceback names the failing call.",
    "fd-limit": "Raise `ulimit -n`, or use torch's file_system sharing strategy.",
    "environment": "The stack does not fit the host: compare the driver, the GPU and the wheels.",
}


@dataclass(frozen=True)
class Advice:
    same: list[CellResult]  # with the reported signature
    similar: list[CellResult]  # with the same failure in another function
    nearest_pass: CellResult | None
    steps: list[str]


def advise(
    verdict: Verdict | None,
    reported: Reported,
    cells: Sequence[CellResult],
    folders: Sequence[Path],
) -> Advice:
    if not verdict or verdict.outcome == "pass":
        ask = "Ask for the whole output, the traceback of every process included."
        return Advice([], [], None, [] if verdict else [ask, *_missing(reported)])
    signature = verdict.signature or ""
    kind = parts_of(signature)[0]
    same = [c for c in cells if any(f.signature == signature for f in c.failures)]
    alike = (c for c in cells if any(parts_of(f.signature)[0] == kind for f in c.failures))
    similar = [cell for cell in alike if cell not in same]
    failing = sorted(same or similar, key=lambda c: _distance(c.setup.stack, reported.stacks))
    passing = [
        (cell, bad)
        for bad in failing
        for cell in cells
        if _answers(cell, bad) and not (verdict.outcome == "segfault" and cell.setup.simulated)
    ]

    def how_far(pair: tuple[CellResult, CellResult]) -> tuple[int, int]:
        return _distance(pair[0].setup.stack, reported.stacks or [dict(pair[1].setup.stack)])

    nearest = min(passing, key=how_far, default=None)
    steps = [*_steps(verdict, nearest, same, folders), *_missing(reported)]
    return Advice(same, similar, nearest[0] if nearest else None, steps)


def _answers(cell: CellResult, failing: CellResult) -> bool:
    """A pass says something only where that workload, on that host, can show the failure."""
    fields = ("scenario", "driver", "gpu", "simulated", "settings", "mode")
    comparable = all(getattr(cell.setup, name) == getattr(failing.setup, name) for name in fields)
    return comparable and bool(cell.trials) and not cell.failed


def _distance(stack: Stack, reported: Sequence[Named]) -> tuple[int, int]:
    """How many axes differ from the nearest reported stack, and then by how much."""

    def number(version: str) -> int:
        digits = [part for part, _ in natural(version) if part >= 0]
        return sum(part * 100 ** (2 - place) for place, part in enumerate(digits[:3]))

    def from_one(named: Named) -> tuple[int, int]:
        pairs = [(stack[axis] or "", wanted) for axis, wanted in _releases(named).items()]
        gaps = [abs(number(a) - number(b)) for a, b in pairs if not is_within(a, b)]
        return len(gaps), sum(gaps)

    return min(map(from_one, reported), default=(0, 0))


def _steps(
    verdict: Verdict,
    nearest: tuple[CellResult, CellResult] | None,
    same: list[CellResult],
    folders: Sequence[Path],
) -> Iterator[str]:
    if remedy := _REMEDIES.get(verdict.outcome):
        yield remedy
    if nearest:
        good, bad = (cell.setup for cell in nearest)
        packages = (*CORE_PACKAGES, *(name for name in good.stack.packages if name in bad.stack))
        moved = (name for name in packages if good.stack[name] != bad.stack[name])
        axis = next(moved, None)
        if axis and not good.stack.is_patched and not bad.stack.is_patched:
            ends = ("--good", good.stack[axis] or "", "--bad", bad.stack[axis] or "")
            row = ("--only", f"driver={bad.row}", "--gpu", "simulated") if bad.simulated else ()
            held = ["--only", f"torch={_shared_torch(good.stack, bad.stack)}"] * (axis != "torch")
            held += () if axis in CORE_PACKAGES else ("--only", f"torchrl={bad.stack.torchrl}")
            command = ["rlmatrix", "bisect", "--axis", axis, *ends, *held, *bad.asked_by, *row]
            yield f"Find the release: {shlex.join(command)}"
    trials = (t for cell in same for t in cell.trials if t.signature == verdict.signature)
    if trial := max(trials, key=lambda each: each.finished, default=None):
        yield f"See it happen: {repro_command(trial.id, folders)}"
    elif verdict.outcome in FAILURES:
        yield "Add the rows below, then run the reporter's script: rlmatrix run SCRIPT --vary"


def _shared_torch(good: Stack, bad: Stack) -> str:
    """One that both ends accept, so that torch can stay still."""
    good_on_bad = bad.with_(torchrl=good.torchrl).forced(False)
    return good.torch if catalog.why_impossible(good_on_bad) else bad.torch


def _releases(named: Named) -> dict[str, str]:
    return {axis: value for axis in CORE_AXES if (value := named[axis]) and not _is_nightly(value)}


def _is_nightly(version: str | None) -> bool:
    """TorchRL and tensordict number theirs by the date."""
    return bool(re.match(r"20\d\d\.", version or ""))


def _missing(reported: Reported) -> Iterator[str]:
    for name in (
        each for each in CORE_PACKAGES if any(_is_nightly(s[each]) for s in reported.stacks)
    ):
        yield (
            f"The {name} is a nightly, which no row can name by its version. "
            f"`{name}: git+URL@COMMIT` builds that day's source."
        )
    unknown = [a for a in ("torch", "torchrl", "python") if not any(s[a] for s in reported.stacks)]
    if unknown:
        yield (
            f"The text names no version of {' or '.join(unknown)}. Ask for the output of "
            "`python -m torch.utils.collect_env` and `pip freeze`."
        )


def rows_for(reported: Reported) -> list[str]:
    """As lines of matrix.yaml. What the text does not say is left to the matrix's defaults."""
    stacks = list(dict.fromkeys(filter(None, map(_row, reported.stacks))))
    drivers = [f"  - {{driver: {each}}}" for each in reported.drivers]
    return [
        *(["include:", *stacks] if stacks else []),
        *(["drivers:", *drivers] if drivers else []),
    ]


def _row(named: Named) -> str | None:
    given = {a: v.partition("+")[0] for a, v in _releases(named).items()}
    if not given.get("cuda", "cu").startswith(("cu", "cpu")):
        del given["cuda"]
    with contextlib.suppress(ValueError):
        entry = Included.model_validate(given)
        first = Stack.of(entry.torch[0], entry.cuda[0], entry.torchrl[0], None, entry.python[0])
        stack = catalog.narrow(first)
        if catalog.why_impossible(stack) != catalog.why_impossible(stack.forced()):
            given["force"] = "true"
        return f"  - {{{', '.join(f'{key}: {value}' for key, value in given.items())}}}"
    return None

"""What the results say about a reported failure, and what to do next."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlmatrix.investigate.triage.rows import Rows, is_nightly, releases_in
from rlmatrix.investigate.triage.setups import Named, Reported
from rlmatrix.model.stack import CORE_PACKAGES, Stack
from rlmatrix.model.verdict import FAILURES, Verdict
from rlmatrix.model.versions import is_within, natural
from rlmatrix.outcome.rules import KILLED, NO_MAPPINGS, STACK_MISMATCH
from rlmatrix.outcome.signature import parts_of
from rlmatrix.plan import catalog
from rlmatrix.report import commands
from rlmatrix.results.cells import CellResult, Failure

# By how a signature begins, or else by the outcome.
_REMEDIES = {
    "SIGSEGV in libcuda": "Run it with `rlmatrix run --debug` on the GPU, then try another driver.",
    "SIGSEGV stack overflow": "A larger `ulimit -s` delays it. Look for what nests so deeply.",
    "SIGSEGV in": "The stack names the library. Try another release of it, or report it there.",
    NO_MAPPINGS: (
        "The process has as many memory mappings as the kernel allows, whatever memory is free. "
        "Share fewer and larger tensors, or raise `sysctl vm.max_map_count`."
    ),
    "GPU memory grows": "`rlmatrix run SCRIPT` says whether it grows, and on which stacks.",
    "memory grows": "`rlmatrix run SCRIPT` says whether it grows, and on which stacks.",
    "CUDA after fork": "Use the spawn start method, or touch CUDA only after forking.",
    "CUDA tensor sent on": "Clone a CUDA tensor that came from another process before sending it.",
    "shared memory unusable": (
        "This message has no errno. Usually descriptors have run out: raise `ulimit -n`. "
        "If that is high already, look at the room in /dev/shm."
    ),
    KILLED: (
        "Memory is the likely cause; `dmesg` or the scheduler's log confirms it. Use fewer workers "
        "or a smaller buffer, or give the host or the container more memory."
    ),
    "binary mismatch": (
        "A compiled package does not fit a library beside it, as when torchrl was built for "
        "another torch. Install releases that were built for each other, in a fresh environment."
    ),
    STACK_MISMATCH: "The package that fails to import was written for another release of the one "
    "that it imports. Upgrade it, or go back to the older release.",
    "driver too old": "Update the driver, or install a torch that was built for an older CUDA.",
    "driver mismatch": "The driver's parts differ in version. Reboot after an update.",
    "GPU not supported": "Install a torch build that has kernels for this GPU.",
    "GPU not available": "Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that torch has CUDA.",
    "container runtime failed": "Check the NVIDIA Container Toolkit, and the image's CUDA version.",
    "disk full": "Free some disk space.",
    "segfault": "Run it under gdb or `rlmatrix run`, which name the library that crashed.",
    "gpu-oom": 'If every device is cpu, set CUDA_VISIBLE_DEVICES="". If not, use fewer processes.',
    "child-cuda": "Where CUDA IPC fails, as on WSL2, send CPU tensors.",
    "host-oom": "Use fewer workers, or give the host or the container more memory.",
    "shm": "Give /dev/shm more room: --shm-size in Docker, a Memory emptyDir in Kubernetes.",
    "hang": "Look for a worker that died, and take every process's stack.",
    "cuda-error": "Set CUDA_LAUNCH_BLOCKING=1, so that the traceback names the failing call.",
    "fd-limit": "Raise `ulimit -n`, or use torch's file_system sharing strategy.",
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
    rows: Rows,
    cells: Sequence[CellResult],
    folders: Sequence[Path],
) -> Advice:
    if not verdict or verdict.outcome == "pass":
        ask = "Ask for the whole output, the traceback of every process included."
        return Advice(
            [], [], None, [] if verdict else [ask, *rows.left_out, *_missing(reported, "")]
        )
    signature = verdict.signature or ""
    kind, place = parts_of(signature)

    def is_alike(failure: Failure) -> bool:
        """A log has no phase for a hang, and a trial does not say what it waited in."""
        other_kind, other_place = parts_of(failure.signature)
        is_same_wait = failure.outcome == verdict.outcome == "hang" and place == other_place != ""
        return other_kind == kind or is_same_wait

    same = [c for c in cells if any(f.signature == signature for f in c.failures)]
    similar = [cell for cell in cells if any(map(is_alike, cell.failures)) and cell not in same]
    # The same kind of failure in another function is most often another bug.
    failing = sorted(same, key=lambda cell: _distance(cell.setup.stack, reported.stacks))
    passing = [
        (cell, bad)
        for bad in failing
        for cell in cells
        if _answers(cell, bad) and not (verdict.outcome == "segfault" and cell.setup.simulated)
    ]

    def how_far(pair: tuple[CellResult, CellResult]) -> tuple[int, int]:
        return _distance(pair[0].setup.stack, reported.stacks or [dict(pair[1].setup.stack)])

    nearest = min(passing, key=how_far, default=None)
    steps = [*_steps(verdict, nearest, same, folders)]
    if not same and verdict.outcome in FAILURES:
        first = "Add the rows below, then run" if rows.lines else "Run"
        steps.append(f"{first} the reporter's script: rlmatrix run SCRIPT --vary")
    steps += [*rows.left_out, *_missing(reported, place if verdict.outcome not in FAILURES else "")]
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
        pairs = [(stack[axis] or "", wanted) for axis, wanted in releases_in(named).items()]
        gaps = [abs(number(a) - number(b)) for a, b in pairs if not is_within(a, b)]
        return len(gaps), sum(gaps)

    return min(map(from_one, reported), default=(0, 0))


def _steps(
    verdict: Verdict,
    nearest: tuple[CellResult, CellResult] | None,
    same: list[CellResult],
    folders: Sequence[Path],
) -> Iterator[str]:
    by_signature = (
        text for key, text in _REMEDIES.items() if f"{verdict.signature}".startswith(key)
    )
    if remedy := next(by_signature, _REMEDIES.get(verdict.outcome)):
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
        yield f"See it happen: {commands.repro(trial.id, folders)}"


def _shared_torch(good: Stack, bad: Stack) -> str:
    """One that both ends accept, so that torch can stay still."""
    good_on_bad = bad.with_(torchrl=good.torchrl).forced(False)
    return good.torch if catalog.why_impossible(good_on_bad) else bad.torch


def _missing(reported: Reported, failing_import: str) -> Iterator[str]:
    for name in (
        each for each in CORE_PACKAGES if any(is_nightly(s[each]) for s in reported.stacks)
    ):
        yield (
            f"The {name} is a nightly, which no row can name by its version. "
            f"`{name}: git+URL@COMMIT` builds that day's source."
        )
    package = "tensordict" if failing_import.startswith("tensordict.") else "torchrl"
    unknown = [a for a in ("torch", package, "python") if not any(s[a] for s in reported.stacks)]
    if unknown:
        yield (
            f"The text names no version of {' or '.join(unknown)}. Ask for the output of "
            "`python -m torch.utils.collect_env` and `pip freeze`."
        )

"""What the results say about a reported failure, and what to do next."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rlmatrix.investigate.triage.rows import Rows, is_nightly, releases_in
from rlmatrix.investigate.triage.setups import Named, Reported
from rlmatrix.model.setup import Setup
from rlmatrix.model.stack import CORE_PACKAGES, Stack
from rlmatrix.model.verdict import FAILURES, Verdict
from rlmatrix.model.versions import is_within, natural_key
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
    STACK_MISMATCH: (
        "The package that fails to import was written for another release of the one "
        "that it imports. Upgrade it, or go back to the older release."
    ),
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
    """The cells that bear on a reported failure, and the steps to take next."""

    same: list[CellResult]  # with the reported signature
    similar: list[CellResult]  # with the same failure in another function
    nearest_pass: CellResult | None
    steps: list[str]


class _Ends(NamedTuple):
    """A cell that passes and a comparable one that fails, between which one could bisect."""

    good: CellResult
    bad: CellResult


class _Distance(NamedTuple):
    """How far apart two stacks are. The number of axes weighs most in a comparison."""

    axes: int
    gap: int  # between the versions on those axes, added up


def advise(
    verdict: Verdict | None,
    reported: Reported,
    rows: Rows,
    cells: Sequence[CellResult],
    folders: Sequence[Path],
) -> Advice:
    """Look for the reported failure among these cells, and say what to try.

    `folders` are where the cells were read, for the commands to name.
    """
    if not verdict:
        steps = ["Ask for the whole output, the traceback of every process included."]
        steps += rows.left_out
        steps += _notes_on_missing_versions(reported, failing_import="")
        return Advice(same=[], similar=[], nearest_pass=None, steps=steps)
    if verdict.outcome == "pass":
        return Advice(same=[], similar=[], nearest_pass=None, steps=[])

    signature = verdict.signature or ""
    same = []
    similar = []
    for cell in cells:
        if any(failure.signature == signature for failure in cell.failures):
            same.append(cell)
        elif any(_is_similar(failure, verdict) for failure in cell.failures):
            similar.append(cell)
    # The same kind of failure in another function is most often another bug, so only these count.
    nearest = _nearest_ends(verdict, reported, same, cells)

    steps = list(_steps(verdict, nearest, same, folders))
    is_a_failure = verdict.outcome in FAILURES
    if not same and is_a_failure:
        opening = "Add the rows below, then run" if rows.lines else "Run"
        steps.append(f"{opening} the reporter's script: rlmatrix run SCRIPT --vary")
    steps += rows.left_out
    _, place = parts_of(signature)
    steps += _notes_on_missing_versions(reported, failing_import="" if is_a_failure else place)
    return Advice(same, similar, nearest.good if nearest else None, steps)


def _is_similar(failure: Failure, verdict: Verdict) -> bool:
    """Whether the same thing failed in any function, or both hung in the same one."""
    kind, place = parts_of(verdict.signature or "")
    other_kind, other_place = parts_of(failure.signature)
    # A log has no phase for a hang, and a trial does not say what it waited in.
    both_hang = failure.outcome == "hang" and verdict.outcome == "hang"
    is_same_place = bool(place) and place == other_place
    return kind == other_kind or (both_hang and is_same_place)


def _nearest_ends(
    verdict: Verdict, reported: Reported, failing: list[CellResult], cells: Sequence[CellResult]
) -> _Ends | None:
    """Return the passing cell nearest to the report, with a failing one that it speaks against."""
    stacks = reported.stacks
    if verdict.outcome == "segfault":  # on which a pass with a simulated GPU says nothing
        cells = [cell for cell in cells if not cell.setup.simulated]
    candidates = [
        _Ends(good, bad)
        for bad in sorted(failing, key=lambda cell: _distance(cell.setup.stack, stacks))
        for good in cells
        if _is_a_comparable_pass(good, bad)
    ]

    def distance_of(ends: _Ends) -> _Distance:
        return _distance(ends.good.setup.stack, stacks or [dict(ends.bad.setup.stack)])

    return min(candidates, key=distance_of, default=None)


def _is_a_comparable_pass(cell: CellResult, failing: CellResult) -> bool:
    """Whether the cell passes with the failing one's workload and driver.

    A pass says something only where that workload, on that host, can show the failure.
    """
    fields = ("scenario", "driver", "gpu", "simulated", "settings", "mode")
    comparable = all(getattr(cell.setup, name) == getattr(failing.setup, name) for name in fields)
    return comparable and bool(cell.trials) and not cell.failed


def _distance(stack: Stack, reported: Sequence[Named]) -> _Distance:
    """Return the distance from a stack to the nearest of the reported ones."""
    distances = []
    for named in reported:
        gaps = []
        for axis, wanted in releases_in(named).items():
            version = stack[axis] or ""
            if not is_within(version, wanted):
                gaps.append(abs(_as_number(version) - _as_number(wanted)))
        distances.append(_Distance(axes=len(gaps), gap=sum(gaps)))
    return min(distances, default=_Distance(0, 0))


def _as_number(version: str) -> int:
    """Return a version's first three numbers as one, so that 2.5.1 is 20501."""
    numbers = [number for number, _ in natural_key(version) if number >= 0]
    return sum(number * weight for number, weight in zip(numbers, (10_000, 100, 1), strict=False))


def _steps(
    verdict: Verdict, nearest: _Ends | None, same: list[CellResult], folders: Sequence[Path]
) -> Iterator[str]:
    """Yield the usual remedy, and the commands that the results allow."""
    if remedy := _remedy_for(verdict):
        yield remedy
    command = _bisect_command(nearest.good.setup, nearest.bad.setup) if nearest else None
    if command:
        yield f"Find the release: {command}"
    trials = [
        trial for cell in same for trial in cell.trials if trial.signature == verdict.signature
    ]
    if trials:
        latest = max(trials, key=lambda trial: trial.finished)
        yield f"See it happen: {commands.repro(latest.id, folders)}"


def _remedy_for(verdict: Verdict) -> str | None:
    for start, remedy in _REMEDIES.items():
        if (verdict.signature or "").startswith(start):
            return remedy
    return _REMEDIES.get(verdict.outcome)


def _bisect_command(good: Setup, bad: Setup) -> str | None:
    """Return the command that searches the first package whose releases differ, if one does."""
    other_packages = [name for name in good.stack.packages if name in bad.stack]
    packages = [*CORE_PACKAGES, *other_packages]
    differing = [name for name in packages if good.stack[name] != bad.stack[name]]
    if not differing or good.stack.is_patched or bad.stack.is_patched:
        return None
    axis = differing[0]
    words = ["rlmatrix", "bisect", "--axis", axis]
    words += ["--good", good.stack[axis] or "", "--bad", bad.stack[axis] or ""]
    if axis != "torch":
        words += ["--only", f"torch={_shared_torch(good.stack, bad.stack)}"]
    if axis not in CORE_PACKAGES:
        words += ["--only", f"torchrl={bad.stack.torchrl}"]
    words += bad.asked_by
    if bad.simulated:
        words += ["--only", f"driver={bad.row}", "--gpu", "simulated"]
    return shlex.join(words)


def _shared_torch(good: Stack, bad: Stack) -> str:
    """Return a torch that both ends accept, so that torch can stay still."""
    good_on_bad = bad.with_(torchrl=good.torchrl).forced(force=False)
    return good.torch if catalog.why_impossible(good_on_bad) else bad.torch


def _notes_on_missing_versions(reported: Reported, failing_import: str) -> Iterator[str]:
    """Yield a note on each nightly, and one on the versions that the text should have named."""
    stacks = reported.stacks
    for name in CORE_PACKAGES:
        if any(is_nightly(stack[name]) for stack in stacks):
            yield (
                f"The {name} is a nightly, which no row can name by its version. "
                f"`{name}: git+URL@COMMIT` builds that day's source."
            )
    package = "tensordict" if failing_import.startswith("tensordict.") else "torchrl"
    needed = ("torch", package, "python")
    unknown = [axis for axis in needed if not any(stack[axis] for stack in stacks)]
    if unknown:
        yield (
            f"The text names no version of {' or '.join(unknown)}. Ask for the output of "
            "`python -m torch.utils.collect_env` and `pip freeze`."
        )

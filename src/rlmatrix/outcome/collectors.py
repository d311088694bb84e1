"""What the watch on a user's collectors saw: certain breaches, and notes on what is suspicious."""

from collections.abc import Iterator

from rlmatrix.model.evidence import CollectorUse, Evidence
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import contexts, signature


def breach_in(evidence: Evidence) -> Verdict | None:
    """Return the verdict on the first check that a collector breached, if any did."""
    for use in evidence.collectors:
        for check, message in use.breaches.items():
            where = f"{use.file.removesuffix('.py')}.{use.function}"
            name = signature.compose(check.replace("_", " "), where)
            lines = (f"the collector was made at {use.place}", message)
            return Verdict("wrong-data", name, lines, evidence.step)
    return None


def notes_on(evidence: Evidence) -> Iterator[str]:
    """Yield a note on each thing that is suspicious, but is no failure."""
    for use in evidence.collectors:
        for doubt in use.doubts:
            yield f"the collector at {use.place}: {doubt}"
        if use.is_unchecked:
            why = "its `postproc`" if "postproc" in use.options else "its class or its buffer"
            yield f"the collector at {use.place} is not checked, since {why} may rewrite frames"
    if evidence.collectors and not any(_names_a_gpu(use) for use in evidence.collectors):
        yield from _notes_on_contexts(evidence)
    yield from _notes_on_warnings(evidence)


def _names_a_gpu(use: CollectorUse) -> bool:
    devices = [value for name, value in use.options.items() if name.endswith("device")]
    return any(device != "cpu" for device in devices)


def _notes_on_contexts(evidence: Evidence) -> Iterator[str]:
    """Yield a note on the CUDA contexts that collectors on the CPU took.

    The learner and the user's env may have a use for one, so only TorchRL's own waits count.
    """
    holders = [
        process
        for process in evidence.context_holders
        if "synchronize" in (process.context_stack or "")
    ]
    for call, count in contexts.count_by_call(holders):
        if call.startswith(("torchrl.", "tensordict.")):
            yield f"a collector on the CPU took {plural(count, 'CUDA context')}, in {call}"


def _notes_on_warnings(evidence: Evidence) -> Iterator[str]:
    """Yield a note on each FutureWarning that only a worker gave."""
    main_pids = {
        process.pid for process in evidence.processes if process.role in ("main", "script")
    }
    main_warnings = {warning.text for warning in evidence.warnings if warning.pid in main_pids}
    for warning in evidence.warnings:
        if warning.text not in main_warnings and warning.text.startswith("FutureWarning"):
            yield f"a worker warned, {warning.text}"

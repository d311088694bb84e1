"""What the watch on a user's collectors saw: certain breaches, and notes on what is suspicious."""

from collections.abc import Iterator

from rlmatrix.model.evidence import CollectorUse, Evidence
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import contexts, signature


def breach_in(evidence: Evidence) -> Verdict | None:
    for use in evidence.collectors:
        for check, message in use.breaches.items():
            where = f"{use.file.removesuffix('.py')}.{use.function}"
            name = signature.compose(check.replace("_", " "), where)
            lines = (f"the collector was made at {use.place}", message)
            return Verdict("wrong-data", name, lines, evidence.step)
    return None


def notes_on(evidence: Evidence) -> Iterator[str]:
    for use in evidence.collectors:
        yield from (f"the collector at {use.place}: {doubt}" for doubt in use.doubts)
        if use.is_unchecked:
            why = "its `postproc`" if "postproc" in use.options else "its class or its buffer"
            yield f"the collector at {use.place} is not checked, since {why} may rewrite frames"
    if evidence.collectors and not any(map(_names_a_gpu, evidence.collectors)):
        yield from _contexts_of_cpu_collectors(evidence)
    main = {process.pid for process in evidence.processes if process.role in ("main", "script")}
    of_main = {warning.text for warning in evidence.warnings if warning.pid in main}
    for warning in evidence.warnings:
        if warning.text not in of_main and warning.text.startswith("FutureWarning"):
            yield f"a worker warned, {warning.text}"


def _names_a_gpu(use: CollectorUse) -> bool:
    devices = (value for name, value in use.options.items() if name.endswith("device"))
    return any(device != "cpu" for device in devices)


def _contexts_of_cpu_collectors(evidence: Evidence) -> Iterator[str]:
    """The learner and the user's env may have a use for one, so only TorchRL's own waits count."""
    holders = [p for p in evidence.context_holders if "synchronize" in (p.context_stack or "")]
    for call, count in contexts.calls_that_took_them(holders):
        if call.startswith(("torchrl.", "tensordict.")):
            yield f"a collector on the CPU took {plural(count, 'CUDA context')}, in {call}"

"""CUDA contexts that a trial had no use for, and the calls that took them."""

from collections import Counter
from collections.abc import Sequence

from rlmatrix.model.evidence import Evidence, Process
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import signature


def count_by_call(holders: Sequence[Process]) -> list[tuple[str, int]]:
    """Return each call with the number of contexts that it took, the commonest first."""
    return Counter(_call_in(holder.context_stack) for holder in holders).most_common()


def _call_in(stack: str | None) -> str:
    """Return the innermost call outside torch, whose own frame says only how and not why."""
    lines = (stack or "").splitlines()
    callers = "\n".join(line for line in lines if "-packages/torch/" not in line)
    return signature.place_in_traceback(callers) or "an unknown call"


def leak_in(evidence: Evidence) -> Verdict | None:
    """Return a failure if the workload said that it needs no context, and yet took one."""
    holders = evidence.context_holders
    if not (holders and evidence.facts.get("needs_no_context")):
        return None
    call, _ = count_by_call(holders)[0]
    line = f"{plural(len(holders), 'process')} took a CUDA context, though every device is cpu"
    return Verdict("leak", signature.compose("stray context", call), (line,), evidence.step)

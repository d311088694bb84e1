"""Says so when a failure may come from the race that the simulated GPU models."""

from dataclasses import replace

from rlmatrix.model.evidence import Evidence
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import signature

# Outcomes, and one signature of `child-cuda`, whose others are refusals that no value brings about.
_FROM_WRONG_VALUES = {"error", "wrong-data", "cuda-error", "hang", "wrong values received"}
MARK = " (modelled race)"
NOTE = (
    "the race was modelled: a non-blocking copy to the CPU was read before any synchronisation "
    "and gave stale values, as it may on a real GPU"
)


def mark(verdict: Verdict, evidence: Evidence) -> Verdict:
    """Add MARK and NOTE to a failure that a stale value could have caused, if one was read."""
    what, where = signature.parts_of(verdict.signature or verdict.outcome)
    may_be_from_wrong_values = verdict.outcome in _FROM_WRONG_VALUES or what in _FROM_WRONG_VALUES
    if not evidence.early_reads or not may_be_from_wrong_values:
        return verdict
    name = signature.compose(what + MARK, where)
    return replace(verdict, signature=name, notes=(NOTE, *verdict.notes))

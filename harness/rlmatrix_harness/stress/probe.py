"""A known bug's case, as the host asks for it."""

from dataclasses import dataclass

from rlmatrix_harness.stress.failures import Failure, are_worded_alike


@dataclass(frozen=True)
class Probe:
    """One case of a record in bugs/."""

    case: str  # in words
    symptom: str
    message: str | None  # of its exception
    style: str  # of its script
    runs: int  # that must pass for the bug to be absent
    fresh: bool

    def is_shown_by(self, failure: Failure) -> bool:
        """Whether a failure of its case is the bug, which each release may raise elsewhere."""
        if failure.symptom == self.symptom:
            return True
        if not self.message or _kind_of(failure.symptom) != _kind_of(self.symptom):
            return False
        return are_worded_alike(failure.message, self.message)


def _kind_of(symptom: str) -> str:
    kind, _, _place = symptom.partition(" in ")
    return kind

"""What the host tells a search of the records in bugs/."""

from dataclasses import dataclass

from rlmatrix_harness.stress.failures import Failure, are_worded_alike


@dataclass(frozen=True)
class Probe:
    """One case of a record in bugs/."""

    case: str  # in words
    symptom: str
    message: str | None  # of its exception
    style: str  # of its script
    style_holds: bool  # that script is known to show it on this release
    runs: int  # that must pass for the bug to be absent
    fresh: bool

    def is_shown_by(self, failure: Failure) -> bool:
        """Whether a failure of its case is the bug, which each release may raise elsewhere."""
        if failure.symptom == self.symptom:
            return True
        if not self.message or _kind_of(failure.symptom) != _kind_of(self.symptom):
            return False
        return are_worded_alike(failure.message, self.message)


@dataclass(frozen=True)
class Variant:
    """One of a record's findings, whose case runs when a failure may be it."""

    name: str  # of its symptom, as a signature has that
    case: str  # in words

    def has_the_kind_of(self, symptom: str) -> bool:
        """Whether the symptom is its check, exception or hang. A signature names no place."""
        return _kind_of(symptom).replace("_", " ").lower() == self.name.lower()


def _kind_of(symptom: str) -> str:
    kind, _, _place = symptom.partition(" in ")
    return kind

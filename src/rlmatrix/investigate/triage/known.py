"""The known bug that a reported failure matches."""

import re
from collections.abc import Sequence

from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import signature
from rlmatrix.plan import bugs


def bug_behind(verdict: Verdict, text: Sequence[str], releases: Sequence[str]) -> Bug | None:
    """Return the known bug with this signature, or with this exception in the same functions.

    `releases` are those of torchrl that the text names.
    """
    bug = bugs.with_signature(verdict.signature or "")
    if bug:
        is_in_torchrl = any("/torchrl/" in line for line in text)
        fits_the_releases = not releases or any(map(bug.is_in, releases))
        if is_in_torchrl and fits_the_releases:
            return bug

    called = set(re.findall(r"line \d+,? in (\S+)", "\n".join(text)))
    last_messages = [signature.message(line.strip()) for line in verdict.lines[-1:]]
    what_failed, _ = signature.parts_of(verdict.signature or "")

    def matches(case: KnownCase) -> bool:
        functions = case.symptom.partition(" in ")[2].split(" > ")
        is_same_exception = case.message in last_messages and called.issuperset(functions)
        is_same_overflow = " stack overflow in " in what_failed and what_failed == case.symptom
        return is_same_exception or is_same_overflow

    for known in bugs.known():
        if any(map(matches, known.cases)):
            return known
    return None

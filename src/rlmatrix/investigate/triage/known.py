"""The known bug that a reported failure matches."""

import re
from collections.abc import Sequence

from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import signature
from rlmatrix.plan import bugs


def bug_behind(verdict: Verdict, text: Sequence[str], releases: Sequence[str]) -> Bug | None:
    """Return the one whose exception it has, in the same functions, or whose signature.

    `releases` are those of torchrl that the text names.
    """
    bug = bugs.with_signature(verdict.signature or "")
    is_in_torchrl = any("/torchrl/" in line for line in text)
    if bug and is_in_torchrl and (not releases or any(map(bug.is_in, releases))):
        return bug
    called = set(re.findall(r"line \d+,? in (\S+)", "\n".join(text)))
    messages = {signature.message(line.strip()) for line in verdict.lines[-1:]}
    what, _ = signature.parts_of(verdict.signature or "")

    def matches(known: KnownCase) -> bool:
        functions = known.symptom.partition(" in ")[2].split(" > ")
        is_raised = known.message in messages and called.issuperset(functions)
        return is_raised or (" stack overflow in " in what and what == known.symptom)

    return next((bug for bug in bugs.known() if any(map(matches, bug.cases))), None)

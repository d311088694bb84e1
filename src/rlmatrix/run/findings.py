"""From what the harness made of a case of `stress` to its trial and its findings."""

from dataclasses import replace
from typing import Any

from rlmatrix.model.trial import Finding, Trial
from rlmatrix.model.verdict import FAILURES
from rlmatrix.outcome import race, signature
from rlmatrix.system import harness

Key = tuple[str, str]
_LEAKS = ("growth_with_batches", "left_after_shutdown", "surviving_processes")


def key_of(symptom: str, case: dict[str, Any], **_rest: object) -> Key:
    return symptom, harness.case_in_words(case)


def finding_of(raw: dict[str, Any], fresh: Trial) -> Finding:
    """`fresh` is the classifier's verdict on its script, which knows nothing of the checks."""
    symptom, words = key_of(**raw)
    outcome, lines = fresh.outcome, fresh.lines
    what = signature.parts_of(fresh.signature or "")[0].removesuffix(race.MARK)
    if outcome == "error":  # its words differ between releases, and the settings say enough
        what = what.partition(": ")[0]
    is_confirmed = raw["is_confirmed"] and fresh.failed
    if raw["said"]:
        outcome = "leak" if symptom in _LEAKS else "wrong-data"
        what, lines = _named(symptom), (raw["said"],)
    elif not is_confirmed:
        what = _named(symptom)
    elif symptom == "hang" and outcome != "hang":  # that exception alone is another finding
        outcome, what = "hang", f"hang after {what}"
    if race.NOTE in fresh.notes:
        what, lines = what + race.MARK, (*lines, race.NOTE)
    return Finding(
        outcome,
        signature.compose(what, words),
        symptom,
        raw["case"],
        is_confirmed,
        raw["hides_others"],
        lines,
        raw["script"],
        fresh.id,
    )


def trial_for(result: dict[str, Any], found: list[Finding], judged: Trial) -> Trial:
    """`judged` is the verdict on the case's own evidence, where it has any, or else the batch's."""
    seen_once = result.get("seen_once", ())
    skipped = [f"skipped {each}, which this stack lacks" for each in result["skipped"]]
    doubts = [f"seen once, and not in two more runs: {_named(each)}" for each in seen_once]
    doubts += [f"seen only in forked processes: {e.signature}" for e in found if not e.is_confirmed]
    trial = replace(judged, case=result["case"], findings=(*found,), notes=(*skipped, *doubts))
    trial = replace(trial, seconds=round(result.get("seconds", 0), 1), step=None)
    if confirmed := [each for each in found if each.is_confirmed]:
        worst = min(confirmed, key=lambda each: FAILURES.index(each.outcome))
        return replace(trial, outcome=worst.outcome, signature=worst.signature, lines=worst.lines)
    if trial.failed and any(each.startswith("SIG") for each in seen_once):
        return trial  # a crash counts, however rare
    if doubts or "found" not in result:
        *notes, reason = trial.notes
        trial = replace(trial, outcome="not-run", signature=None, reason=reason, notes=(*notes,))
        return replace(trial, obstacle="trouble" if doubts else "unsupported")
    return (
        trial
        if result["evidence"]
        else replace(trial, outcome="pass", signature=None, lines=(), reason=None)
    )


def _named(symptom: str) -> str:
    return symptom.replace("_", " ")

"""From a case to its findings: runs it, and shrinks and confirms whatever is new."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rlmatrix_harness.stress import scripts, shrink
from rlmatrix_harness.stress.case import Case, from_words
from rlmatrix_harness.stress.failures import (
    REFUSED,
    Evidence,
    Failure,
    are_worded_alike,
    failures_in,
    is_a_check,
    is_an_overflow,
)
from rlmatrix_harness.stress.knowledge import Finding, Knowledge
from rlmatrix_harness.stress.probe import Probe, Variant
from rlmatrix_harness.stress.scripts import Proof, Runner

_PASSES = 3  # over one case, each without the trigger of what stopped the last
_TRIES = 3  # for a failure to happen again
_RUNS_FOR_A_RATE = 5
Result = dict[str, Any]  # what is reported of one case


class Search:
    """One lane's search.

    `rounds` says, by a case's words, how long it took to overflow this torch's stack.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        runner: Runner,
        rounds: Mapping[str, int] | None = None,
        variants: Sequence[Variant] = (),
    ) -> None:
        self._knowledge = knowledge
        self._runner = runner
        self._rounds = rounds or {}
        self._variants = variants

    def supported_part(self, case: Case) -> tuple[Case, list[str]]:
        """Return as much of the case as can run here, and the names of the rest."""
        return self._runner.supported_part(case)

    def look_for(self, case: Case, probe: Probe) -> list[Failure]:
        """Run a known bug's case as often as its rate needs, and return the last run's failures."""
        for _ in range(probe.runs):
            evidence = self._runner.run_watched(
                case,
                is_patient=probe.symptom.startswith("hang"),
                is_fresh=probe.fresh,
                # Python 3.10 overflows a lowered stack in deep calls, which would hide a leak.
                lowers_stack=is_an_overflow(probe.symptom),
            )
            failures = failures_in(evidence)
            shown = [failure for failure in failures if probe.is_shown_by(failure)]
            is_hidden = any(failure.hides_others for failure in failures)
            if shown or is_hidden or evidence["not_run"] or evidence["stopped"]:
                break
        for failure in shown:
            self._knowledge.add({"symptom": failure.symptom, "case": str(case)})
        self._knowledge.keep_evidence(f"{case} {probe.symptom}", evidence)
        return failures

    def examine_known(self, case: Case, probe: Probe) -> Result:
        """Return the findings of the last run of `look_for`, which may have met other failures."""
        evidence = self._knowledge.evidence(f"{case} {probe.symptom}")
        for failure in filter(probe.is_shown_by, failures_in(evidence)):
            rounds = self._rounds.get(str(case))
            proof = scripts.prove_known_bug(self._runner, case, failure, probe, rounds)
            self._add_proof(case, failure.symptom, proof)
        return self._findings_in(case, evidence, passes=1, shrinks=True)

    def is_sound(self, case: Case) -> bool:
        """Whether this case passes, whichever lane has run it."""
        with self._knowledge.alone_with(f"{case} is sound"):
            return not self._failures_of_run(case, 0)

    def examine(self, case: Case, *, shrinks: bool = True) -> Result:
        """Run a case, and return its findings."""
        evidence = self._runner.run_watched(case, is_patient=False)
        return self._findings_in(case, evidence, passes=_PASSES if shrinks else 1, shrinks=shrinks)

    def _findings_in(self, case: Case, evidence: Evidence, *, passes: int, shrinks: bool) -> Result:
        """Return the result of a case, given the evidence of its first run.

        A finding may hide others, so each further pass runs the case without its trigger.
        """
        failures = failures_in(evidence)
        if failures and failures[0].symptom == REFUSED:
            reason = f"this release refuses the case: {failures[0].message}"
            return _result(evidence, findings=[], seen_once=[]) | {"refused": reason}
        findings: list[Finding] = []
        seen_once: list[str] = []
        for number in range(1, passes + 1):
            if self._has_a_new_hang(case, failures):  # which may be only a long wait
                patient_evidence = self._runner.run_watched(case, is_patient=True)
                failures = failures_in(patient_evidence)
                if number == 1:
                    evidence = patient_evidence
            obstacles = self._sort_out(case, failures, findings, seen_once, shrinks=shrinks)
            remainder = functools.reduce(shrink.avoiding, obstacles, case)
            if remainder == case or number == passes:
                break
            case, _lacking = self.supported_part(self._clear_of_known_obstacles(remainder))
            failures = self._failures_of_run(case, 0)
        return _result(evidence, findings, seen_once)

    def _sort_out(
        self,
        case: Case,
        failures: list[Failure],
        findings: list[Finding],
        seen_once: list[str],
        *,
        shrinks: bool,
    ) -> list[Case]:
        """Add each failure's finding to `findings`, or else its symptom to `seen_once`.

        Return the smallest cases of the failures that hide others.
        """
        obstacles = []
        for failure in failures:
            if failure.symptom == REFUSED:
                continue
            known = self._known_finding(case, failure) if shrinks else None
            finding = known or self._make_finding(case, failure, shrinks=shrinks)
            if not finding:
                seen_once.append(failure.symptom)
                continue
            if finding not in findings:
                findings.append(finding)
            if failure.hides_others:
                obstacles.append(from_words(finding["case"]))
        return obstacles

    def _clear_of_known_obstacles(self, case: Case) -> Case:
        """Avoid each finding that the case has all settings of, and that would hide its checks.

        A run would most likely only show that finding once more.
        """
        for finding in self._knowledge.findings():
            known = from_words(finding["case"])
            has_its_options = known.options.items() <= case.options.items()
            would_strike = has_its_options and shrink.triggers_in(case, known) is not None
            if would_strike and Failure(finding["symptom"]).hides_others:
                case = shrink.avoiding(case, known)
        return case

    def _has_a_new_hang(self, case: Case, failures: list[Failure]) -> bool:
        hangs = [failure for failure in failures if failure.symptom.startswith("hang")]
        return any(not self._known_finding(case, hang) for hang in hangs)

    def _failures_of_run(self, case: Case, run: int) -> list[Failure]:
        """Return the failures of a case's run 0, 1 and so on, each of which is made only once."""

        def run_case() -> list[Failure]:
            return failures_in(self._runner.run_watched(case, is_patient=False))

        return self._knowledge.recall_or_run(f"{case} {run}", run_case)

    def _shows_in_run(self, case: Case, symptom: str, run: int) -> bool:
        return any(failure.symptom == symptom for failure in self._failures_of_run(case, run))

    def _shows_within(self, case: Case, symptom: str, *, runs: int) -> bool:
        return any(self._shows_in_run(case, symptom, run) for run in range(runs))

    def _message_of(self, case: Case, symptom: str) -> str:
        """Return what the case says when it has this symptom, or nothing if it does not have it."""
        for run in range(_RUNS_FOR_A_RATE):
            for failure in self._failures_of_run(case, run):
                if failure.symptom == symptom:
                    return failure.message
        return ""

    def _known_finding(self, case: Case, failure: Failure) -> Finding | None:
        findings = self._knowledge.with_symptom(failure.symptom)

        def is_worded_alike(words: str) -> bool:
            if not failure.message:  # a crash
                return True
            message = self._message_of(from_words(words), failure.symptom)
            return are_worded_alike(failure.message, message)

        smallest_cases = [finding["case"] for finding in findings]
        words = same_failure_as(case, failure.symptom, smallest_cases, is_worded_alike)
        for finding in findings:
            if finding["case"] == words:
                return finding
        return None

    def _make_finding(self, case: Case, failure: Failure, *, shrinks: bool) -> Finding | None:
        """Return the finding, shrunk and confirmed, or None if the failure does not come again."""
        symptom = failure.symptom
        variant = None
        with self._knowledge.alone_with(symptom):
            if shrinks:
                found_meanwhile = self._known_finding(case, failure)  # by another lane
                if found_meanwhile:
                    return found_meanwhile
                variant = self._variant_within(case, symptom)
                if not variant and not self._shows_within(case, symptom, runs=_TRIES - 1):
                    return None
                case = variant or self._shrink(case, symptom)
            finding = {"symptom": symptom, "case": str(case)}
            if finding in self._knowledge.with_symptom(symptom):
                return finding
            self._knowledge.add(finding)
        if not (variant and self._prove_variant(variant, symptom)):
            self._confirm(case, failure, _RUNS_FOR_A_RATE if shrinks else 0)
        return finding

    def _variant_within(self, case: Case, symptom: str) -> Case | None:
        """Return a recorded case that is a part of this one, and a smallest with its symptom.

        Where a part of the recorded case is enough, the cause is another.
        """

        def fails(other: Case) -> bool:
            return self._shows_in_run(other, symptom, 0)

        for variant in self._variants:
            recorded = from_words(variant.case)
            if not variant.has_the_kind_of(symptom) or shrink.triggers_in(case, recorded) is None:
                continue
            if fails(recorded) and shrink.has_nothing_to_spare(recorded, fails):
                return recorded
        return None

    def _prove_variant(self, case: Case, symptom: str) -> bool:
        """Add its proof, which needs no fresh processes, and return whether there was one."""
        failures = self._failures_of_run(case, 0)
        failure = next(failure for failure in failures if failure.symptom == symptom)
        proof = scripts.prove_variant(self._runner, case, failure, self._rounds.get(str(case)))
        if proof:
            self._add_proof(case, symptom, proof)
        return proof is not None

    def _shrink(self, case: Case, symptom: str) -> Case:
        """Return the smallest case with this symptom.

        A race is shrunk again with more tries, so that one lucky pass keeps nothing.
        """
        case = shrink.smallest(case, lambda other: self._shows_within(other, symptom, runs=1))
        if all(self._shows_in_run(case, symptom, run) for run in range(_TRIES)):
            return case
        return shrink.smallest(case, lambda other: self._shows_within(other, symptom, runs=2))

    def _confirm(self, case: Case, failure: Failure, runs_for_a_rate: int) -> None:
        """Run its shortest script in fresh processes, and measure how often it fails."""
        proof = scripts.prove_new_failure(self._runner, case, failure, self._rounds.get(str(case)))
        runs = runs_for_a_rate if proof.is_confirmed else 0
        failed = sum(self._shows_in_run(case, failure.symptom, run) for run in range(runs))
        self._add_proof(case, failure.symptom, proof, fails=f"{failed}/{runs}")

    def _add_proof(self, case: Case, symptom: str, proof: Proof, **more: object) -> None:
        record = asdict(proof)
        failure_fields = record.pop("failure")
        record |= failure_fields
        record["hides_others"] = proof.failure.hides_others
        record |= {"symptom": symptom, "case": str(case), "options": case.as_json()}
        self._knowledge.add_proof(record | more)


def same_failure_as(
    case: Case, symptom: str, smallest_cases: Sequence[str], is_worded_alike: Callable[[str], bool]
) -> str | None:
    """Return the smallest case of the finding that this failure is, if it is one of these.

    `is_worded_alike` says of one of them whether its exception has this failure's message.
    """
    if str(case) in smallest_cases:
        return str(case)
    for words in smallest_cases:
        if shrink.triggers_in(case, from_words(words)) is not None:
            return words
    if is_a_check(symptom) or symptom.startswith("hang"):  # neither says where it comes from
        return None
    # One function may raise for several causes, and its messages tell those apart.
    return next(filter(is_worded_alike, smallest_cases), None)


def _result(evidence: Evidence, findings: list[Finding], seen_once: list[str]) -> Result:
    is_unusual = evidence["not_run"] or evidence["stopped"] or seen_once
    return {
        "found": findings,
        "seen_once": seen_once,
        "seconds": evidence["seconds"],
        "evidence": evidence if is_unusual and not findings else None,
    }

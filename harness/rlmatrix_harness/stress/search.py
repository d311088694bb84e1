"""From a case to its findings: runs it, and shrinks and confirms whatever is new."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rlmatrix_harness.stress import scripts, shrink
from rlmatrix_harness.stress.case import Case, from_words
from rlmatrix_harness.stress.failures import (
    REFUSED,
    Evidence,
    Failure,
    failures_in,
    is_a_check,
)
from rlmatrix_harness.stress.knowledge import Finding, Knowledge
from rlmatrix_harness.stress.scripts import Proof, Runner

_ROUNDS = 3  # of one case, each without the trigger of what stopped the last
_TRIES = 3  # for a failure to happen again
_RUNS_FOR_A_RATE = 5
Result = dict[str, Any]


class Search:
    def __init__(
        self, knowledge: Knowledge, runner: Runner, rounds: Mapping[str, int] | None = None
    ) -> None:
        """`rounds` says, by a case's words, how long it took to overflow this torch's stack."""
        self._knowledge, self._runner, self._rounds = knowledge, runner, rounds or {}

    def look_for(self, case: Case, symptom: str, runs: int) -> list[Failure]:
        """Run a known bug's case as often as its rate needs, and return the last run's failures."""
        for _ in range(runs):
            evidence = self._runner.run_watched(case, is_patient=symptom.startswith("hang"))
            failures = failures_in(evidence)
            is_over = any(each.symptom == symptom or each.hides_others for each in failures)
            if is_over or evidence["not_run"] or evidence["stopped"]:
                break
        if any(failure.symptom == symptom for failure in failures):
            self._knowledge.add({"symptom": symptom, "case": str(case)})
        self._knowledge.keep_evidence(f"{case} {symptom}", evidence)
        return failures

    def examine_known(self, case: Case, symptom: str, style: str) -> Result:
        """Return the findings of the last run of `look_for`, which may have met other failures."""
        evidence = self._knowledge.evidence(f"{case} {symptom}")
        for failure in failures_in(evidence):
            if failure.symptom == symptom:
                rounds = self._rounds.get(str(case))
                proof = scripts.of_known_bug(self._runner, case, failure, style, rounds)
                self._add_proof(case, symptom, proof)
        return self._findings_in(case, evidence, rounds=1)

    def is_sound(self, case: Case) -> bool:
        """Whether this case passes, whichever lane has run it."""
        with self._knowledge.alone_with(f"{case} is sound"):
            return not self._failures(case, 0)

    def examine(self, case: Case, *, shrinks: bool = True) -> Result:
        """Run a case, and return its findings."""
        evidence = self._runner.run_watched(case, is_patient=False)
        return self._findings_in(case, evidence, _ROUNDS if shrinks else 1, shrinks=shrinks)

    def _findings_in(
        self, case: Case, evidence: Evidence, rounds: int, *, shrinks: bool = True
    ) -> Result:
        """A finding may hide others, so each further round runs the case without its trigger."""
        failures, found, seen_once = failures_in(evidence), list[Finding](), list[str]()
        if failures and failures[0].symptom == REFUSED:
            return _result(evidence, [], []) | {
                "refused": f"this release refuses the case: {failures[0].message}"
            }
        for round_ in range(1, rounds + 1):
            if self._has_a_new_hang(case, failures):  # which may be only a long wait
                patient = self._runner.run_watched(case, is_patient=True)
                failures = failures_in(patient)
                if round_ == 1:
                    evidence = patient
            triggers = []
            for failure in (each for each in failures if each.symptom != REFUSED):
                known = self._known(case, failure) if shrinks else None
                if not (finding := known or self._new(case, failure, shrinks=shrinks)):
                    seen_once.append(failure.symptom)
                    continue
                if finding not in found:
                    found.append(finding)
                if failure.hides_others:
                    triggers += _to_leave_out(case, from_words(finding["case"]))
            if not triggers or round_ == rounds:
                break
            case = case.without(*triggers)
            failures = self._failures(case, 0)
        return _result(evidence, found, seen_once)

    def _has_a_new_hang(self, case: Case, failures: list[Failure]) -> bool:
        hangs = (each for each in failures if each.symptom.startswith("hang"))
        return any(not self._known(case, hang) for hang in hangs)

    def _failures(self, case: Case, run: int) -> list[Failure]:
        """Return those of a case's first run, its second and so on."""
        return self._knowledge.remembered(
            f"{case} {run}", lambda: failures_in(self._runner.run_watched(case, is_patient=False))
        )

    def _has(self, symptom: str, runs: range, case: Case) -> bool:
        return any(each.symptom == symptom for run in runs for each in self._failures(case, run))

    def _known(self, case: Case, failure: Failure) -> Finding | None:
        alike = self._knowledge.with_symptom(failure.symptom)
        words = same_failure_as(case, failure.symptom, [finding["case"] for finding in alike])
        return next((finding for finding in alike if finding["case"] == words), None)

    def _new(self, case: Case, failure: Failure, *, shrinks: bool) -> Finding | None:
        """Return the finding, shrunk and confirmed, or None if the failure does not come again."""
        symptom = failure.symptom
        with self._knowledge.alone_with(symptom):
            if shrinks and (meanwhile := self._known(case, failure)):
                return meanwhile
            if shrinks and not self._has(symptom, range(_TRIES - 1), case):
                return None
            if shrinks:
                case = self._shrunk(case, symptom)
            finding = {"symptom": symptom, "case": str(case)}
            if finding in self._knowledge.with_symptom(symptom):
                return finding
            self._knowledge.add(finding)
        self._confirm(case, failure, _RUNS_FOR_A_RATE if shrinks else 0)
        return finding

    def _shrunk(self, case: Case, symptom: str) -> Case:
        """A race is shrunk again with more tries, so that one lucky pass keeps nothing."""
        case = shrink.smallest(case, functools.partial(self._has, symptom, range(1)))
        if all(self._has(symptom, range(run, run + 1), case) for run in range(_TRIES)):
            return case
        return shrink.smallest(case, functools.partial(self._has, symptom, range(2)))

    def _confirm(self, case: Case, failure: Failure, runs_for_a_rate: int) -> None:
        """Run its shortest script in fresh processes, and measure how often it fails."""
        proof = scripts.of_new_failure(self._runner, case, failure, self._rounds.get(str(case)))
        runs = range(runs_for_a_rate if proof.is_confirmed else 0)
        fails = sum(self._has(failure.symptom, range(run, run + 1), case) for run in runs)
        self._add_proof(case, failure.symptom, proof, fails=f"{fails}/{len(runs)}")

    def _add_proof(self, case: Case, symptom: str, proof: Proof, **more: object) -> None:
        fields = asdict(proof)
        fields |= fields.pop("failure") | {"hides_others": proof.failure.hides_others}
        finding = {"symptom": symptom, "case": str(case), "options": case.as_json()}
        self._knowledge.add_proof({**fields, **finding, **more})


def same_failure_as(case: Case, symptom: str, smallest_cases: Sequence[str]) -> str | None:
    """Return the smallest case of the finding that this failure is, if it is one of these."""
    if str(case) in smallest_cases:
        return str(case)
    for words in smallest_cases:
        if shrink.triggers_in(case, from_words(words)) is not None:
            return words
    # An exception's place says where it comes from, which a check or a hang does not.
    has_a_place = not is_a_check(symptom) and not symptom.startswith("hang")
    return smallest_cases[0] if smallest_cases and has_a_place else None


def _to_leave_out(case: Case, known: Case) -> list[str]:
    """Return the option or call of this case whose absence is likeliest to avoid a finding."""
    shared = [
        name for name in (*known.options, *known.calls) if name in (*case.options, *case.calls)
    ]
    triggers = shrink.triggers_in(case, known) or shared
    return [name for name in triggers if name not in ("users_env", "subject", "next", "iterate")][
        -1:
    ]


def _result(evidence: Evidence, found: list[Finding], seen_once: list[str]) -> Result:
    is_unusual = evidence["not_run"] or evidence["stopped"] or seen_once
    return {
        "found": found,
        "seen_once": seen_once,
        "seconds": evidence["seconds"],
        "evidence": evidence if is_unusual and not found else None,
    }

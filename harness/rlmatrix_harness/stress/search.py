"""From a case to its findings: runs it, and shrinks and confirms whatever is new."""

import functools
from dataclasses import asdict
from typing import Any, Protocol

from rlmatrix_harness.stress import emit, shrink
from rlmatrix_harness.stress.case import Case, from_words
from rlmatrix_harness.stress.failures import (
    REFUSED,
    Evidence,
    Failure,
    failures_in,
    is_a_check,
    shown_by_script,
)
from rlmatrix_harness.stress.knowledge import Finding, Knowledge

_ROUNDS = 3  # of one case, each without the trigger of what stopped the last
_TRIES = 3  # for a failure to happen again
_RUNS_FOR_A_RATE = 5
Result = dict[str, Any]


class Runner(Protocol):
    def run_watched(self, case: Case, *, is_patient: bool) -> Evidence:
        """Run it with every check. A patient run gives a hang as long as a fresh one does."""

    def write_script(self, case: Case, symptom: str, style: str) -> str:
        """Return its script, with this release's names."""

    def run_script(self, script: str, *, is_fresh: bool) -> Evidence:
        """Run it in fresh processes, or else in forked ones."""


class Search:
    def __init__(self, knowledge: Knowledge, runner: Runner) -> None:
        self._knowledge, self._runner = knowledge, runner

    def look_for(self, case: Case, symptom: str, style: str, runs: int) -> None:
        """Run a known bug's case as often as its rate needs. It is not shrunk again."""
        for _ in range(runs):
            evidence = self._runner.run_watched(case, is_patient=symptom.startswith("hang"))
            failures = failures_in(evidence)
            is_over = any(each.symptom == symptom or each.hides_others for each in failures)
            if is_over or evidence["not_run"] or evidence["stopped"]:
                break
        if failure := next((each for each in failures if each.symptom == symptom), None):
            finding = {"symptom": symptom, "case": str(case)}
            script = self._runner.write_script(case, symptom, style)
            self._add_proof(finding, failure, script=script, is_confirmed=True)
            self._knowledge.add(finding)
        self._knowledge.keep_evidence(f"{case} {symptom}", evidence)

    def examine_known(self, case: Case, symptom: str) -> Result:
        """Return the findings of the last run of `look_for`, which may have met other failures."""
        return self._findings_in(case, self._knowledge.evidence(f"{case} {symptom}"), rounds=1)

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
            return _result(evidence, [], []) | {"refused": failures[0].message}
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
        for finding in sorted(alike, key=lambda each: each["case"] != str(case)):
            if shrink.triggers_in(case, from_words(finding["case"])) is not None:
                return finding
        # An exception's place says where it comes from, which a check or a hang does not.
        has_a_place = not is_a_check(failure.symptom) and not failure.symptom.startswith("hang")
        return alike[0] if alike and has_a_place else None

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
        self._confirm(finding, failure, _RUNS_FOR_A_RATE if shrinks else 0)
        return finding

    def _shrunk(self, case: Case, symptom: str) -> Case:
        """A race is shrunk again with more tries, so that one lucky pass keeps nothing."""
        case = shrink.smallest(case, functools.partial(self._has, symptom, range(1)))
        if all(self._has(symptom, range(run, run + 1), case) for run in range(_TRIES)):
            return case
        return shrink.smallest(case, functools.partial(self._has, symptom, range(2)))

    def _confirm(self, finding: Finding, failure: Failure, runs_for_a_rate: int) -> None:
        """Run its shortest script in fresh processes, and measure how often it fails."""
        case, symptom = from_words(finding["case"]), failure.symptom
        *shorter, full = emit.styles_for(case, symptom)
        style = next((each for each in shorter if self._is_enough(case, symptom, each)), full)
        for tried in (style, full):
            script = self._runner.write_script(case, symptom, tried)
            evidence = self._runner.run_script(script, is_fresh=True)
            if shown := shown_by_script(evidence, symptom):
                break
        runs = range(runs_for_a_rate if shown else 0)
        fails = sum(self._has(symptom, range(run, run + 1), case) for run in runs)
        self._add_proof(
            finding,
            shown or failure,
            script=script,
            is_confirmed=bool(shown),
            evidence=evidence,
            style=tried,
            fails=f"{fails}/{len(runs)}",
        )

    def _is_enough(self, case: Case, symptom: str, style: str) -> bool:
        script = self._runner.write_script(case, symptom, style)
        runs = (self._runner.run_script(script, is_fresh=False) for _ in range(2))
        return all(shown_by_script(evidence, symptom) for evidence in runs)

    def _add_proof(self, finding: Finding, failure: Failure, **proof: object) -> None:
        proof |= {
            "hides_others": failure.hides_others,
            "options": from_words(finding["case"]).as_json(),
        }
        self._knowledge.add_proof({**finding, **asdict(failure), **proof})


def _to_leave_out(case: Case, known: Case) -> list[str]:
    """Return the option or call of this case whose absence is likeliest to avoid a finding."""
    shared = [
        name for name in (*known.options, *known.calls) if name in (*case.options, *case.calls)
    ]
    triggers = shrink.triggers_in(case, known) or shared
    return [name for name in triggers if name not in ("subject", "next", "iterate")][-1:]


def _result(evidence: Evidence, found: list[Finding], seen_once: list[str]) -> Result:
    is_unusual = evidence["not_run"] or evidence["stopped"] or seen_once
    return {
        "found": found,
        "seen_once": seen_once,
        "seconds": evidence["seconds"],
        "evidence": evidence if is_unusual and not found else None,
    }

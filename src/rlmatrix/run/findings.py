"""From what the harness made of a batch of `stress` to its trials and their findings."""

import threading
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from rlmatrix.model.bug import KnownCase, name_of
from rlmatrix.model.errors import Unavailable, Unusable
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.trial import Finding, Trial, evidence_adapter, new_trial_id, now
from rlmatrix.model.verdict import FAILURES
from rlmatrix.outcome import race, signature
from rlmatrix.plan import bugs
from rlmatrix.results import store
from rlmatrix.results.boundary import rewritten
from rlmatrix.results.recorder import Recorder
from rlmatrix.run.cell import Cell
from rlmatrix.run.filing import masked_trial_of
from rlmatrix.run.series import Filed
from rlmatrix.system import files, harness, progress

Raw = dict[str, Any]  # as the harness wrote it


class FindingKey(NamedTuple):
    symptom: str
    case: str  # the smallest, in words


class Findings:
    """What one cell's cases have found so far."""

    def __init__(self, cell: Cell, recorder: Recorder, earlier: list[Trial]) -> None:
        self._cell, self._recorder, self._filing = cell, recorder, threading.Lock()
        # Only a trial that has a finding's script may stand for it.
        proven = (f for trial in earlier for f in trial.findings if f.is_confirmed and f.script)
        self._known = {
            FindingKey(finding.symptom, harness.case_in_words(finding.case)): finding
            for finding in proven
        }

    def known_keys(self) -> list[FindingKey]:
        with self._filing:
            return [*self._known]

    def rounds_on_this_torch(self) -> dict[str, int]:
        """Return, by a case's words, how many rounds overflowed the usual stack on any cell."""
        torch, rounds = self._cell.setup.stack.torch, {}
        for known in (known for bug in bugs.known() for known in bug.cases):
            if torch in known.rounds and self._cell.settings["known_bugs"] != "none":
                rounds[known.case] = known.rounds[torch]
        pools = (pool for pool in self._recorder.everything() if pool.setup.stack.torch == torch)
        for finding in (f for pool in pools for trial in pool.trials for f in trial.findings):
            if finding.rounds and finding.is_confirmed:
                rounds[harness.case_in_words(finding.case)] = finding.rounds
        return rounds

    def file(
        self,
        evidence: Evidence,
        asked: int,
        extension_error: str | None,
        known_to_the_batch: Collection[FindingKey],
    ) -> Filed:
        """File the cases that a batch finished, and say why if it finished fewer than `asked`."""
        results = evidence.facts.pop("cases", [])
        results.sort(key=lambda result: ("probe" not in result, result["number"]))
        proofs = {_key_of(proof): proof for proof in evidence.facts.pop("findings", ())}
        whole = self._judge(0, evidence, extension_error)

        def judge(raw: Raw, number: int) -> Trial:
            """Return the verdict on one run within the batch, whose evidence is stored."""
            own = replace(evidence_adapter().validate_python(raw), host=evidence.host)
            return self._judge(number, own, extension_error, stores_evidence=True)

        trials = []
        with self._filing:
            from_other_cards = [key for key in self._known if key not in known_to_the_batch]
            # Without a verdict of its own, the batch may not have run on its driver.
            for result in results if whole.has_verdict else ():
                keys = [
                    _shared_key(raw, result, from_other_cards) for raw in result.get("found", ())
                ]
                if not all(key in self._known or key in proofs for key in keys):
                    continue  # the time ran out while one was being confirmed
                found = []
                for key in dict.fromkeys(keys):
                    proof = None if key in from_other_cards else proofs.pop(key, None)
                    if proof:
                        raw = proof.get("evidence")
                        of_script = judge(raw, result["number"]) if raw else None
                        self._known[key] = self._finding_of(proof, of_script)
                        found.append(self._known[key])
                    else:
                        found.append(replace(self._known[key], script=None, evidence=None))
                if result.get("evidence"):
                    own = judge(result["evidence"], result["number"])
                else:
                    own = replace(whole, id=new_trial_id(), finished=now(), seed=result["number"])
                trial = _trial_for(result, found, self._identified(own, result))
                trials.append(rewritten(trial, self._cell.mask.text))
                self._recorder.add(self._cell.setup, trials[-1])
        is_short = len(trials) < asked and not evidence.facts.get("ran_out_of_time")
        return Filed(trials, _why_none(whole, evidence) if is_short or not trials else None)

    def _judge(
        self,
        number: int,
        evidence: Evidence,
        extension_error: str | None,
        *,
        stores_evidence: bool = False,
    ) -> Trial:
        trial_id = new_trial_id()
        trial, masked = masked_trial_of(self._cell, trial_id, number, evidence, extension_error)
        if stores_evidence:
            store.add_evidence(self._recorder.folder, trial_id, masked)
        return replace(trial, traced=self._cell.mode.trace, cuda_contexts=None, context_calls=())

    def _identified(self, trial: Trial, result: Raw) -> Trial:
        if probe := result.get("probe"):
            named = signature.compose(name_of(probe["symptom"]), probe["case"])
            return replace(
                trial, probe=named, program=bugs.program_of(probe["case"], probe["runs"])
            )
        return replace(trial, program=program_of(self._cell, result["number"]))

    def _finding_of(self, proof: Raw, fresh: Trial | None) -> Finding:
        """`fresh` is the verdict on its script. A known bug's was not run again."""
        symptom, words = _key_of(proof)
        # A case that was asked for keeps the words that it was given in.
        what, words = name_of(symptom), self._cell.settings.get("case") or words
        bug = bugs.with_signature(signature.compose(what, words))
        outcome = _outcome_of(symptom, fresh.outcome if fresh else bug.outcome if bug else "error")
        lines: tuple[str, ...] = (proof["message"] or symptom,)
        if proof["message"] and outcome not in ("leak", "wrong-data"):
            lines = (*lines, symptom)
        elif fresh and fresh.outcome == outcome:  # a crash or a hang, whose stacks say the most
            lines = (*lines, *fresh.lines)
        if proof["rounds"] and proof["is_confirmed"]:
            took = f"with the usual 8 MiB, it took {proof['rounds']:,} rounds on this torch"
            lines = (*lines, f"The case has a stack of 128 KiB; {took}.")
        if proof["is_racy"] and outcome in ("wrong-data", "error"):
            what, lines = what + race.MARK, (*lines, race.NOTE)
        is_news = not bug and self._cell.scenario.is_search and "users_env" not in proof["options"]
        if proof["is_confirmed"] and is_news:
            self._write_draft(outcome, proof)
        return Finding(
            outcome,
            signature.compose(what, words),
            symptom,
            proof["options"],
            proof["is_confirmed"],
            proof["hides_others"],
            lines,
            proof["script"],
            fresh.id if fresh else None,
            proof["rounds"],
        )

    def _write_draft(self, outcome: str, proof: Raw) -> None:
        stack = self._cell.setup.stack
        rounds = {stack.torch: proof["rounds"]} if proof["rounds"] else {}
        is_raised = proof["message"] and not harness.is_a_check(proof["symptom"])
        message = signature.message(proof["message"]) if is_raised else None
        case, symptom = proof["case"], proof["symptom"]
        found = KnownCase(case, symptom, proof["fails"], proof["style"], message, rounds)
        name, text = bugs.draft(outcome, found, stack.torchrl.partition("+")[0])
        path = self._recorder.folder / "new-bugs" / name
        if not path.exists():  # or a maintainer may have begun to complete it
            files.write_atomically(path, text)
            progress.say(f"new: {found.signature}; a record to complete is in {path.parent}")


def program_of(cell: Cell, number: int) -> str:
    """Return the digest of the program that the cell's case with this number has today."""
    case = cell.settings.get("case") or number
    return harness.program_of(case, has_users_env="users_env" in cell.settings)


def _key_of(raw: Raw) -> FindingKey:
    return FindingKey(raw["symptom"], raw["case"])


def _shared_key(found: Raw, result: Raw, from_other_cards: Collection[FindingKey]) -> FindingKey:
    """Return a finding's key, or that of the same failure if another card has filed it meanwhile.

    Two batches that shrink one failure from different cases may end at different ones.
    """
    key = _key_of(found)
    alike = sorted(other.case for other in from_other_cards if other.symptom == key.symptom)
    if not alike or key.case in alike or "probe" in result:
        return key
    words = harness.same_failure_as(result["case"], key.symptom, alike)
    return FindingKey(key.symptom, words or key.case)


def _outcome_of(symptom: str, classified: str) -> str:
    """`classified` is the outcome of its script or its record, which says an exception's kind."""
    if symptom.startswith("hang"):
        return "hang"
    if symptom.startswith("SIGSEGV"):
        return "segfault"
    if harness.is_a_check(symptom):
        return "leak" if harness.is_a_leak(symptom) else "wrong-data"
    is_a_kind = classified in FAILURES and classified not in ("hang", "leak", "wrong-data")
    return classified if is_a_kind else "error"


def _trial_for(result: Raw, found: list[Finding], judged: Trial) -> Trial:
    """`judged` is the verdict on the case's own evidence, where it has any, or else the batch's."""
    seen_once = result.get("seen_once", ())
    skipped = [f"skipped {name}, which this stack lacks" for name in result["skipped"]]
    doubts = [f"seen once, and not in two more runs: {name}" for name in seen_once]
    for finding in found:
        if not finding.is_confirmed:
            where = "with a lowered stack" if finding.rounds else "in forked processes"
            doubts.append(f"seen only {where}: {finding.signature}")
    trial = replace(judged, case=result["case"], findings=(*found,), notes=(*skipped, *doubts))
    trial = replace(trial, seconds=round(result.get("seconds", 0), 1), step=None)
    if confirmed := [finding for finding in found if finding.is_confirmed]:
        worst = min(confirmed, key=lambda finding: FAILURES.index(finding.outcome))
        return replace(trial, outcome=worst.outcome, signature=worst.signature, lines=worst.lines)
    crashes = (name for name in seen_once if name.startswith("SIG") and "overflow" not in name)
    if trial.failed and any(crashes):
        return trial  # a crash counts, however rare, unless a lowered stack may have caused it
    not_run = replace(trial, outcome="not-run", signature=None, lines=(), obstacle="unsupported")
    if "refused" in result:
        return replace(not_run, reason=result["refused"])
    if doubts or "found" not in result:
        *notes, reason = trial.notes
        not_run = replace(not_run, reason=reason, notes=() if trial.probe else (*notes,))
        return replace(not_run, obstacle="trouble") if doubts else not_run
    if result["evidence"]:
        return trial
    return replace(trial, outcome="pass", signature=None, lines=(), reason=None)


def _why_none(batch: Trial, whole: Evidence) -> Unavailable:
    if whole.facts.get("ran_out_of_time"):
        return Unavailable("the time was spent before a case came to its end")
    last_line = ["it said nothing", *whole.output.strip().splitlines()][-1]
    cause = batch.reason or batch.signature or last_line
    kind = Unusable if batch.outcome == "environment" else Unavailable
    return kind(f"the cases could not all be run: {cause}", batch.obstacle)

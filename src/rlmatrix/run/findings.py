"""From what the harness made of a batch of `stress` to its trials and their findings."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rlmatrix.model.bug import KnownCase, name_of
from rlmatrix.model.errors import Unavailable, Unusable
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.trial import Finding, Trial, evidence_adapter, new_trial_id, now
from rlmatrix.model.verdict import FAILURES
from rlmatrix.outcome import race, signature
from rlmatrix.plan import bugs
from rlmatrix.results import store
from rlmatrix.results.boundary import with_text_replaced
from rlmatrix.results.recorder import Recorder
from rlmatrix.run.cell import Cell
from rlmatrix.run.filing import masked_trial_of
from rlmatrix.run.series import Filed
from rlmatrix.system import files, harness, progress

Raw = dict[str, Any]  # as the harness wrote it


class FindingKey(NamedTuple):
    """What tells one finding from another."""

    symptom: str
    case: str  # the smallest, in words


@dataclass(frozen=True)
class _FinishedBatch:
    """What filing each case needs to know of the batch that ran it."""

    evidence: Evidence
    extension_error: str | None
    judged: Trial  # the verdict on the batch as a whole
    proofs: dict[FindingKey, Raw]  # of the findings that it confirmed, until each is filed
    from_other_cards: list[FindingKey]  # the findings that were filed while it ran


class Findings:
    """What one cell's cases have found so far."""

    def __init__(self, cell: Cell, recorder: Recorder, earlier: list[Trial]) -> None:
        self._cell = cell
        self._recorder = recorder
        self._filing = threading.Lock()
        self._known: dict[FindingKey, Finding] = {}
        for trial in earlier:
            for finding in trial.findings:
                # Only a trial that has a finding's script may stand for it.
                if finding.is_confirmed and finding.script:
                    key = FindingKey(finding.symptom, harness.case_in_words(finding.case))
                    self._known[key] = finding

    def known_keys(self) -> list[FindingKey]:
        with self._filing:
            return list(self._known)

    def rounds_on_this_torch(self) -> dict[str, int]:
        """Return, by a case's words, how many rounds overflowed the usual stack on any cell."""
        torch = self._cell.setup.stack.torch
        rounds = {}
        for bug in bugs.known():
            for known in bug.cases:
                if torch in known.rounds and self._cell.settings["known_bugs"] != "none":
                    rounds[known.case] = known.rounds[torch]
        pools = [pool for pool in self._recorder.everything() if pool.setup.stack.torch == torch]
        for pool in pools:
            for trial in pool.trials:
                for finding in trial.findings:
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
        judged = self._judge(0, evidence, extension_error)
        if not judged.has_verdict:  # the batch may then not have run on its driver
            results = []

        trials = []
        with self._filing:
            from_other_cards = [key for key in self._known if key not in known_to_the_batch]
            batch = _FinishedBatch(evidence, extension_error, judged, proofs, from_other_cards)
            for result in results:
                if trial := self._file_case(result, batch):
                    trials.append(trial)
        is_short = len(trials) < asked and not evidence.facts.get("ran_out_of_time")
        if is_short or not trials:
            return Filed(trials, _why_unfinished(judged, evidence))
        return Filed(trials)

    def _file_case(self, result: Raw, batch: _FinishedBatch) -> Trial | None:
        """File one case as a trial and return that, unless a finding of it is unfinished."""
        number = result["number"]
        keys = [self._shared_key(_key_of(raw), result, batch) for raw in result.get("found", ())]
        if not all(key in self._known or key in batch.proofs for key in keys):
            return None  # the time ran out while one was being confirmed
        findings = [self._take_finding(key, number, batch) for key in dict.fromkeys(keys)]
        if result.get("evidence"):
            judged = self._judge_within(batch, result["evidence"], number)
        else:
            judged = replace(batch.judged, id=new_trial_id(), finished=now(), seed=number)
        trial = _trial_for(result, findings, self._with_program(judged, result))
        trial = with_text_replaced(trial, self._cell.mask.text)
        self._recorder.add(self._cell.setup, trial)
        return trial

    def _shared_key(self, key: FindingKey, result: Raw, batch: _FinishedBatch) -> FindingKey:
        """Return a finding's key, or that of the same failure if another card filed it meanwhile.

        Two batches that shrink one failure from different cases may end at different ones.
        """
        messages = {
            other.case: self._known[other].lines[0]
            for other in batch.from_other_cards
            if other.symptom == key.symptom
        }
        if key in self._known or key not in batch.proofs or "probe" in result:
            return key
        message = batch.proofs[key]["message"]
        words = harness.same_failure_as(result["case"], key.symptom, message, messages)
        return FindingKey(key.symptom, words or key.case)

    def _take_finding(self, key: FindingKey, number: int, batch: _FinishedBatch) -> Finding:
        """Return a case's finding. Only the first case to meet it gets its script and evidence."""
        proof = None if key in batch.from_other_cards else batch.proofs.pop(key, None)
        if not proof:
            return replace(self._known[key], script=None, evidence=None)
        script_trial = None
        if proof.get("evidence"):
            script_trial = self._judge_within(batch, proof["evidence"], number)
        self._known[key] = self._finding_of(proof, script_trial)
        return self._known[key]

    def _judge_within(self, batch: _FinishedBatch, raw_evidence: Raw, number: int) -> Trial:
        """Return the verdict on one run within the batch, and store its evidence."""
        evidence = evidence_adapter().validate_python(raw_evidence)
        evidence = replace(evidence, host=batch.evidence.host)
        return self._judge(number, evidence, batch.extension_error, stores_evidence=True)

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

    def _with_program(self, trial: Trial, result: Raw) -> Trial:
        """Return the trial with its program's digest, and with its known bug if it is a probe."""
        probe = result.get("probe")
        if not probe:
            return replace(trial, program=program_of(self._cell, result["number"]))
        return replace(
            trial,
            probe=signature.compose(name_of(probe["symptom"]), probe["case"]),
            program=bugs.program_of(probe["case"], probe["runs"]),
        )

    def _finding_of(self, proof: Raw, script_trial: Trial | None) -> Finding:
        """Return the finding for a proof, and draft a bug's record if it is new.

        `script_trial` is the verdict on its script. A known bug's was not run again.
        """
        symptom = proof["symptom"]
        what = name_of(symptom)
        # A case that was asked for keeps the words that it was given in.
        words = self._cell.settings.get("case") or proof["case"]
        bug = bugs.with_signature(signature.compose(what, words))
        if script_trial:
            classified = script_trial.outcome
        elif bug:
            classified = bug.outcome
        else:
            classified = "error"
        outcome = _outcome_of(symptom, classified)

        lines = _lines_of(proof, outcome, script_trial)
        if proof["is_racy"] and outcome in ("wrong-data", "error"):
            what += race.MARK
            lines.append(race.NOTE)
        is_news = not bug and self._cell.scenario.is_search and "users_env" not in proof["options"]
        if proof["is_confirmed"] and is_news:
            self._write_draft(outcome, proof)
        return Finding(
            outcome=outcome,
            signature=signature.compose(what, words),
            symptom=symptom,
            case=proof["options"],
            is_confirmed=proof["is_confirmed"],
            hides_others=proof["hides_others"],
            lines=tuple(lines),
            script=proof["script"],
            evidence=script_trial.id if script_trial else None,
            rounds=proof["rounds"],
        )

    def _write_draft(self, outcome: str, proof: Raw) -> None:
        """Write the start of a bug's record to new-bugs/, for a maintainer to complete."""
        stack = self._cell.setup.stack
        rounds = {stack.torch: proof["rounds"]} if proof["rounds"] else {}
        is_raised = proof["message"] and not harness.is_a_check(proof["symptom"])
        message = signature.message(proof["message"]) if is_raised else None
        case = KnownCase(
            proof["case"], proof["symptom"], proof["fails"], proof["style"], message, rounds=rounds
        )
        release, _, _ = stack.torchrl.partition("+")
        if case.style != "full" and not stack.is_patched:
            case = replace(case, style_holds=(release, release))
        name, text = bugs.draft(outcome, case, release)
        path = self._recorder.folder / "new-bugs" / name
        if not path.exists():  # or a maintainer may have begun to complete it
            files.write_atomically(path, text)
            progress.say(f"new: {case.signature}; a record to complete is in {path.parent}")


def program_of(cell: Cell, number: int) -> str:
    """Return the digest of the program that the cell's case with this number has today."""
    case = cell.settings.get("case") or number
    return harness.program_of(case, has_users_env="users_env" in cell.settings)


def _key_of(raw: Raw) -> FindingKey:
    return FindingKey(raw["symptom"], raw["case"])


def _lines_of(proof: Raw, outcome: str, script_trial: Trial | None) -> list[str]:
    """Return the lines that describe a finding."""
    lines = [proof["message"] or proof["symptom"]]
    if proof["message"] and outcome not in ("leak", "wrong-data"):
        lines.append(proof["symptom"])
    elif script_trial and script_trial.outcome == outcome:
        lines += script_trial.lines  # a crash or a hang, whose stacks say the most
    if proof["rounds"] and proof["is_confirmed"]:
        took = f"with the usual 8 MiB, it took {proof['rounds']:,} rounds on this torch"
        lines.append(f"The case has a stack of 128 KiB; {took}.")
    return lines


def _outcome_of(symptom: str, classified: str) -> str:
    """Return the outcome of a finding with this symptom.

    `classified` is the outcome of its script or its record, which says an exception's kind.
    """
    if symptom.startswith("hang"):
        return "hang"
    if symptom.startswith("SIGSEGV"):
        return "segfault"
    if harness.is_a_check(symptom):
        return "leak" if harness.is_a_leak(symptom) else "wrong-data"
    is_a_kind = classified in FAILURES and classified not in ("hang", "leak", "wrong-data")
    return classified if is_a_kind else "error"


def _trial_for(result: Raw, findings: list[Finding], judged: Trial) -> Trial:
    """Return a case's trial, with the outcome that its findings give it.

    `judged` is the verdict on the case's own evidence, where it has any, or else the batch's.
    """
    seen_once = result.get("seen_once", ())
    skipped = [f"skipped {name}, which this stack lacks" for name in result["skipped"]]
    doubts = _doubts_about(seen_once, findings)
    trial = replace(
        judged,
        case=result["case"],
        findings=tuple(findings),
        notes=(*skipped, *doubts),
        seconds=round(result.get("seconds", 0), 1),
        step=None,
    )
    confirmed = [finding for finding in findings if finding.is_confirmed]
    if confirmed:
        worst = min(confirmed, key=lambda finding: FAILURES.index(finding.outcome))
        return replace(trial, outcome=worst.outcome, signature=worst.signature, lines=worst.lines)
    # A crash counts, however rare, unless a lowered stack may have caused it.
    has_crashed = any(name.startswith("SIG") and "overflow" not in name for name in seen_once)
    if trial.failed and has_crashed:
        return trial
    not_run = replace(trial, outcome="not-run", signature=None, lines=(), obstacle="unsupported")
    if "refused" in result:
        return replace(not_run, reason=result["refused"])
    if doubts or "found" not in result:
        *other_notes, last_note = trial.notes
        notes = () if trial.probe else tuple(other_notes)
        not_run = replace(not_run, reason=last_note, notes=notes)
        return replace(not_run, obstacle="trouble") if doubts else not_run
    if result["evidence"]:
        return trial
    return replace(trial, outcome="pass", signature=None, lines=(), reason=None)


def _doubts_about(seen_once: Iterable[str], findings: list[Finding]) -> list[str]:
    """Return a note for each failure of a case that could not be confirmed."""
    doubts = [f"seen once, and not in two more runs: {name}" for name in seen_once]
    for finding in findings:
        if not finding.is_confirmed:
            where = "with a lowered stack" if finding.rounds else "in forked processes"
            doubts.append(f"seen only {where}: {finding.signature}")
    return doubts


def _why_unfinished(judged: Trial, evidence: Evidence) -> Unavailable:
    """Return why a batch did not finish its cases, from its own verdict and evidence."""
    if evidence.facts.get("ran_out_of_time"):
        return Unavailable("the time was spent before a case came to its end")
    output = evidence.output.strip().splitlines()
    last_line = output[-1] if output else "it said nothing"
    cause = judged.reason or judged.signature or last_line
    error_type = Unusable if judged.outcome == "environment" else Unavailable
    return error_type(f"the cases could not all be run: {cause}", judged.obstacle)

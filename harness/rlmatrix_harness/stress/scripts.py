"""Proves a failure by its script: the shortest one, in fresh processes, within the usual limits."""

from dataclasses import dataclass
from typing import Protocol

from rlmatrix_harness.stress import emit
from rlmatrix_harness.stress.case import Case
from rlmatrix_harness.stress.failures import (
    Evidence,
    Failure,
    failures_in,
    hangs_on_its_way_out,
    is_an_overflow,
    shown_by_script,
)
from rlmatrix_harness.stress.probe import Probe

# The usual stack is 64 times the lowered one, of which the program itself takes a part.
_SCALE_OF_THE_STACK = 90
_CLOSE_ENOUGH = 1.15  # the ratio of its bounds at which the search for the fewest rounds ends


class Runner(Protocol):
    """Runs the programs and scripts of cases, on the installed TorchRL or on a test's model."""

    def supported_part(self, case: Case) -> tuple[Case, list[str]]:
        """Return as much of the case as this stack and host have, and the names of the rest."""

    def run_watched(
        self,
        case: Case,
        *,
        is_patient: bool,
        is_fresh: bool = False,
        lowers_stack: bool = True,
        rounds: int | None = None,
    ) -> Evidence:
        """Run it with every check. A patient run gives a hang as long as a fresh one does."""

    def write_script(self, case: Case, symptom: str, style: str, rounds: int | None = None) -> str:
        """Return its script, with this release's names."""

    def run_script(self, case: Case, script: str, *, is_fresh: bool) -> Evidence:
        """Run one of the case's scripts in fresh processes, or else in forked ones."""


@dataclass(frozen=True)
class Proof:
    """A failure's script, and whether that shows it."""

    failure: Failure  # as the script had it, if it did
    script: str
    style: str
    is_confirmed: bool
    evidence: Evidence | None = None  # of the script, if it was run
    rounds: int | None = None  # that the script ages for, if the case needed a lowered stack


def prove_known_bug(
    runner: Runner, case: Case, failure: Failure, probe: Probe, rounds: int | None
) -> Proof:
    """Return the proof of a failure that has a record, which needs no fresh processes.

    Its script is run only where the record cannot say that its style shows it on this release.
    The `full` one never is, since it makes the calls of the program that has just failed.
    """
    style = probe.style
    if not probe.style_holds:
        styles = emit.styles_for(case, failure.symptom)
        no_shorter = emit.STYLES[emit.STYLES.index(style) :]
        style = _shortest_style(runner, case, failure, [one for one in styles if one in no_shorter])
    return _take_as_proven(runner, case, failure, style, rounds)


def prove_variant(runner: Runner, case: Case, failure: Failure, rounds: int | None) -> Proof | None:
    """Return the proof of what a record has also seen, if a script shows it in forked processes."""
    style = _shortest_style(runner, case, failure, emit.styles_for(case, failure.symptom))
    if style == "full" and not _fails_twice(runner, case, failure, style):
        return None
    return _take_as_proven(runner, case, failure, style, rounds)


def prove_new_failure(runner: Runner, case: Case, failure: Failure, rounds: int | None) -> Proof:
    """Return the proof of a failure by its shortest script, or else by its full one."""
    style = _shortest_style(runner, case, failure, emit.styles_for(case, failure.symptom))
    if _needs_a_lowered_stack(case, failure):
        return _prove_with_the_usual_stack(runner, case, failure, style, rounds)
    proof = _run_fresh(runner, case, failure, style)
    return proof if proof.is_confirmed else _run_fresh(runner, case, failure, "full")


def _take_as_proven(
    runner: Runner, case: Case, failure: Failure, style: str, rounds: int | None
) -> Proof:
    """Return a proof with no further run, but for an overflow that this torch has yet to show."""
    if _needs_a_lowered_stack(case, failure):
        return _prove_with_the_usual_stack(runner, case, failure, style, rounds)
    script = runner.write_script(case, failure.symptom, style)
    return Proof(failure, script, style, is_confirmed=True)


def _needs_a_lowered_stack(case: Case, failure: Failure) -> bool:
    return is_an_overflow(failure.symptom) and case.rounds > 0


def _shortest_style(runner: Runner, case: Case, failure: Failure, styles: list[str]) -> str:
    """Return the first of these whose script shows the failure, or else the search's own."""
    for style in styles:
        if style != "full" and _fails_twice(runner, case, failure, style):
            return style
    return "full"


def _fails_twice(runner: Runner, case: Case, failure: Failure, style: str) -> bool:
    script = runner.write_script(case, failure.symptom, style)
    for _ in range(2):
        evidence = runner.run_script(case, script, is_fresh=False)
        if not shown_by_script(evidence, failure.symptom):
            return False
        if style == "stock" and hangs_on_its_way_out(evidence, failure.symptom):
            return False
    return True


def _run_fresh(
    runner: Runner, case: Case, failure: Failure, style: str, rounds: int | None = None
) -> Proof:
    script = runner.write_script(case, failure.symptom, style, rounds)
    evidence = runner.run_script(case, script, is_fresh=True)
    shown = shown_by_script(evidence, failure.symptom)
    return Proof(
        shown or failure, script, style, is_confirmed=bool(shown), evidence=evidence, rounds=rounds
    )


def _prove_with_the_usual_stack(
    runner: Runner, case: Case, failure: Failure, style: str, rounds: int | None
) -> Proof:
    """Return the proof of an overflow by a script that does not lower its stack.

    Its run takes minutes, so it is left out where `rounds` says that this torch has shown it.
    """
    if rounds:
        script = runner.write_script(case, failure.symptom, style, rounds)
        return Proof(failure, script, style, is_confirmed=True, rounds=rounds)
    rounds = _SCALE_OF_THE_STACK * _fewest_rounds(runner, case, failure)
    return _run_fresh(runner, case, failure, style, rounds)


def _fewest_rounds(runner: Runner, case: Case, failure: Failure) -> int:
    """Return about the fewest rounds that overflow the lowered stack."""
    too_few = 0
    enough = case.rounds
    while enough > max(too_few * _CLOSE_ENOUGH, too_few + 1):
        rounds = (too_few + enough) // 2
        failures = failures_in(runner.run_watched(case, is_patient=False, rounds=rounds))
        if any(other.symptom == failure.symptom for other in failures):
            enough = rounds
        else:
            too_few = rounds
    return enough

"""From a trial's evidence to what is stored of it."""

import re
from dataclasses import replace

from rlmatrix.hosts import simgpu
from rlmatrix.hosts.gpus import probing
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.request import USUAL_DESCRIPTORS
from rlmatrix.model.setup import Setup
from rlmatrix.model.text import gigabytes, one_line, printable
from rlmatrix.model.trial import LaterFailure, Trial, now
from rlmatrix.model.verdict import FAILURES, Verdict
from rlmatrix.outcome import contexts
from rlmatrix.outcome.classify import classify
from rlmatrix.outcome.obstacles import obstacle_of
from rlmatrix.results.boundary import with_text_replaced
from rlmatrix.run.cell import Cell

_NEARLY_FULL = 0.9
# Results get published, and a path is no use on another machine.
_HOST_PATH = re.compile(
    r'(?<![\w/.])/[^\s"]*/((site|dist)-packages|harness|work|python3\.\d+)/(\./)?'
)


def masked_trial_of(
    cell: Cell, trial_id: str, seed: int, evidence: Evidence, extension_error: str | None
) -> tuple[Trial, Evidence]:
    """Return a trial and its evidence as they may be stored."""
    trial = trial_of(cell.setup, trial_id, seed, evidence, extension_error)
    masked = with_text_replaced(evidence, cell.mask.credentials_in)
    if masked != evidence:
        # A signature cuts and respells a message, after which a secret in it could not be found.
        from_masked = trial_of(cell.setup, trial_id, seed, masked, extension_error)
        if _outcomes(from_masked) == _outcomes(trial):  # a mask never changes a verdict
            trial = from_masked
    return with_text_replaced(trial, cell.mask.text), with_text_replaced(masked, cell.mask.paths_in)


def _outcomes(trial: Trial) -> list[str]:
    of_tests = (trial.tests or {}).values()
    of_later_failures = [failure.outcome for failure in trial.later]
    return [trial.outcome, *of_tests, *of_later_failures]


def trial_of(
    setup: Setup, trial_id: str, seed: int, evidence: Evidence, extension_error: str | None = None
) -> Trial:
    """Judge a trial's evidence, and return the trial, not yet masked."""
    verdict = _verdict_of(setup, evidence)
    holders = evidence.context_holders
    calls = contexts.count_by_call(holders)
    return Trial(
        id=trial_id,
        finished=now(),
        outcome=verdict.outcome,
        seed=seed,
        signature=verdict.signature,
        lines=_lines_of(verdict),
        reason=verdict.reason and one_line(_HOST_PATH.sub("", verdict.reason)),
        step=verdict.step,
        seconds=round(evidence.seconds, 1),
        traced=evidence.traced,
        gpu_uuids=() if setup.simulated else tuple(gpu.uuid for gpu in evidence.host.gpus),
        cuda_contexts=len(holders) if evidence.host.gpus else None,
        context_calls=tuple(f"{count} in {call}" for call, count in calls),
        notes=(*verdict.notes, *map(one_line, evidence.notes)),
        tests=verdict.tests or None,
        obstacle=obstacle_of(verdict) if verdict.reason else None,
        test_obstacles=verdict.test_obstacles or None,
        extension_error=extension_error,
        collectors=tuple(evidence.collectors),
        warnings=_distinct_warnings(evidence) if evidence.collectors else (),
        peak_memory=_peak_memory(evidence) if evidence.collectors else None,
        later=tuple(
            LaterFailure(later.outcome, later.signature or later.outcome, _lines_of(later))
            for later in verdict.later
        ),
    )


def _verdict_of(setup: Setup, evidence: Evidence) -> Verdict:
    """Classify the evidence, and then allow for what the host did to the trial."""
    verdict = _ran_elsewhere(setup, evidence)
    if not verdict:
        verdict = _with_advice(setup, evidence, classify(evidence))
    verdict = _allowing_for_descriptors(setup, evidence, verdict)
    return _crowded_out(evidence, verdict) or verdict


def _distinct_warnings(evidence: Evidence) -> tuple[str, ...]:
    return tuple(dict.fromkeys(warning.text for warning in evidence.warnings))


def _peak_memory(evidence: Evidence) -> dict[str, int]:
    peaks = {}
    for kind in ("host", "gpu"):
        if size := evidence.peak_memory.get(kind):
            peaks[kind] = size
    return peaks


def _lines_of(verdict: Verdict) -> tuple[str, ...]:
    return tuple(printable(_HOST_PATH.sub("", line))[:300] for line in verdict.lines)


def _ran_elsewhere(setup: Setup, evidence: Evidence) -> Verdict | None:
    """Return why a trial does not count if it saw another driver or GPU than its setup's."""
    host = evidence.host
    models = {gpu.name for gpu in host.gpus}
    if setup.simulated:
        if models == {simgpu.GPU_NAME}:
            return None
        return _not_run(f"the simulated GPU did not load: {host.gpu_error or 'no answer'}")
    if fault := probing.gpu_problem(host):
        return Verdict("environment", lines=(f"the trial had no GPU: {fault}",))
    if host.driver != setup.driver_version or models != {setup.gpu}:
        return _not_run(f"the trial saw driver {host.driver} and {', '.join(sorted(models))}")
    libcuda = probing.foreign_libcuda(host)
    if libcuda != setup.settings.get("libcuda"):
        loaded = libcuda or host.driver
        return _not_run(f"the trial loaded libcuda {loaded}, which its host's probe did not")
    used_cards = {holder.context_gpu for holder in evidence.context_holders}
    if used_cards - {gpu.uuid for gpu in host.gpus}:
        return _not_run("the workload chose a GPU that was not the trial's; name it with --devices")
    return None


def _not_run(reason: str) -> Verdict:
    return Verdict("not-run", lines=(reason,))


def _crowded_out(evidence: Evidence, verdict: Verdict) -> Verdict | None:
    """Return `not-run` for a failure during which other people's memory filled the card."""
    if not evidence.busy_gpus or verdict.outcome == "pass":
        return None
    outcomes = [verdict.outcome, *(later.outcome for later in verdict.later)]
    smallest_card = min((gpu.memory for gpu in evidence.host.gpus), default=0)
    was_full = (evidence.peak_memory.get("gpu") or 0) >= _NEARLY_FULL * smallest_card
    failed_on_a_full_card = was_full and verdict.outcome in FAILURES
    if "gpu-oom" not in outcomes and not failed_on_a_full_card:
        return None
    held = gigabytes(sum(evidence.busy_gpus.values()))
    return _not_run(f"it failed while other work held {held} of the GPU")


def _with_advice(setup: Setup, evidence: Evidence, verdict: Verdict) -> Verdict:
    """Add advice to the verdict of a trial that gave up on filling the GPU.

    The ballast does not give it itself, since any edit there makes stored trials stale.
    """
    gave_up = evidence.not_run and verdict.outcome == "not-run" and not setup.simulated
    if gave_up and setup.settings.get("room") and "ballast_bytes" not in evidence.facts:
        advice = "`with: {room: 0}` runs the scenario without filling the GPU"
        return replace(verdict, lines=(f"{verdict.reason}; {advice}",))
    return verdict


def _allowing_for_descriptors(setup: Setup, evidence: Evidence, verdict: Verdict) -> Verdict:
    """Note a host's low limit on open files, and do not count running out of them there.

    The trials that this one is counted with may have had more.
    """
    limit, _ = evidence.host.descriptors or (USUAL_DESCRIPTORS, None)
    if limit >= USUAL_DESCRIPTORS or setup.settings.get("descriptors"):
        return verdict
    cause = f"the host allows {limit} open files, and trials usually have {USUAL_DESCRIPTORS}"
    if verdict.outcome == "fd-limit":
        advice = f"`descriptors: {limit}` makes running out of them a finding"
        return Verdict("environment", lines=(f"{cause}; {advice}",))
    return replace(verdict, notes=(*verdict.notes, cause))

"""Trials of `stress`. One container runs a batch of cases, and each case is filed as a trial."""

import math
import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.host import Host
from rlmatrix.model.errors import Unavailable, Unusable
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.request import Request
from rlmatrix.model.trial import Finding, Trial, evidence_adapter, new_trial_id
from rlmatrix.plan.workloads import StressWorkload
from rlmatrix.results import store
from rlmatrix.results.boundary import rewritten
from rlmatrix.results.recorder import Recorder
from rlmatrix.run import findings
from rlmatrix.run.cell import Cell
from rlmatrix.run.filing import masked_trial_of

CASES_FOR_A_TRIAL = 10  # in the rounds of a budget
_LANES_FOR_A_CORE, _MEMORY_OF_A_LANE = 3, 3 * 2**29  # a case mostly waits for its own processes
_CORES_IN_A_CLUSTER = 4
_SMALLEST_BATCH, _CASES_FOR_A_LANE, _GROWTH = 50, 8, 3
_TIMEOUTS_FOR_A_BATCH, _TIME_TO_REPORT = 6, 15


class Cases:
    def __init__(self, cell: Cell, host: Host, recorder: Recorder, top_up: bool) -> None:
        self.cell, self._recorder, self._filing = cell, recorder, threading.Lock()
        # A seed, or a case in the settings, is run again and again.
        self._repeats = cell.mode.seed is not None or not cell.scenario.is_search
        earlier = recorder.result(cell.setup)
        self._unconfirmed: dict[findings.Key, dict[str, Any]] = {}  # until the next run
        self._started = {e.seed for e in earlier.records if top_up and e.case is not None}
        self.count = len(earlier.trials) * top_up if self._repeats else len(self._started)
        # A batch has its cards to itself, and their share of the host.
        usual, capacity = cell.need, host.capacity
        self._side_by_side = max(1, len(usual.among) // usual.gpus) if usual.gpus else 1
        cores = max(1, capacity.cores // self._side_by_side)
        cores = _CORES_IN_A_CLUSTER if capacity.places_trials else cores
        room = (cell.scenario.memory or capacity.memory // self._side_by_side) // _MEMORY_OF_A_LANE
        self._lanes = max(1, min(cores * _LANES_FOR_A_CORE, room - 2))
        memory = cell.scenario.memory or self._lanes * _MEMORY_OF_A_LANE // 2
        self.need = Need(cores, memory, usual.gpus, usual.among)

    def next_batches(self, count: int) -> list[list[int]]:
        unstarted = (n for n in range(count + len(self._started)) if n not in self._started)
        numbers = [self.cell.mode.seed or 0] * count if self._repeats else [*unstarted][:count]
        # A batch ends with idle lanes, but all of it is lost if it is interrupted.
        size = max(_SMALLEST_BATCH, _CASES_FOR_A_LANE * self._lanes)
        batches = []
        while numbers:
            grown = size * (_GROWTH if self._started else 1)
            batches.append(numbers[: min(grown, math.ceil(count / self._side_by_side))])
            self._started.update(batches[-1])
            numbers = numbers[len(batches[-1]) :]
        return batches

    def request(self, numbers: list[int], gpus: Sequence[str], seconds_left: float) -> Request:
        usual, workload = self.cell.request(0, gpus), self.cell.workload
        assert isinstance(workload, StressWorkload)
        seconds = min(usual.timeout * _TIMEOUTS_FOR_A_BATCH, seconds_left - _TIME_TO_REPORT)
        known = [asdict(each) for each in self._known().values()] + [*self._unconfirmed.values()]
        job = {
            "numbers": numbers,
            "known": [{key: e[key] for key in ("symptom", "case", "is_confirmed")} for e in known],
            "lanes": min(self._lanes, len(numbers)),
            "seconds": max(seconds, _TIME_TO_REPORT),
            "trace": usual.trace,
            "timeout": usual.timeout,
        }
        return replace(
            usual,
            arguments=replace(workload, job=job).arguments,
            trace=False,  # a process can have one tracer, and each case has its own
            timeout=max(seconds, 0) + 4 * _TIME_TO_REPORT,
            placement=replace(usual.placement, processes=self.need.cores, memory=self.need.memory),
        )

    def file(
        self, numbers: list[int], whole: Evidence, extension_error: str | None
    ) -> tuple[list[Trial], Unavailable | None]:
        """The cases that were finished, with the error if the server then failed."""

        def judged(number: int, raw: dict[str, Any] | None) -> Trial:
            own = (
                replace(evidence_adapter().validate_python(raw), host=whole.host) if raw else whole
            )
            trial, own = masked_trial_of(self.cell, new_trial_id(), number, own, extension_error)
            if raw:
                store.add_evidence(self._recorder.folder, trial.id, own)
            return replace(trial, traced=self.cell.mode.trace, cuda_contexts=None, context_calls=())

        results = sorted(whole.facts.pop("cases", ()), key=lambda each: each["number"])
        new = {findings.key_of(**each): each for each in whole.facts.pop("findings", ())}
        batch, trials = judged(numbers[0], None), []
        with self._filing:
            known = self._known()
            self._unconfirmed |= {key: e for key, e in new.items() if not e["is_confirmed"]}
            new |= self._unconfirmed
            # Without a verdict of its own, the batch may not have run on its driver.
            for result in results if batch.has_verdict else ():
                keys, found = [findings.key_of(**e) for e in result.get("found", ())], []
                if not {*keys} <= {*known, *new}:  # the time ran out while one was being confirmed
                    continue
                for key in keys:
                    if key in known:
                        found.append(replace(known[key], script=None, evidence=None))
                    else:
                        fresh = judged(result["number"], new[key]["evidence"])
                        found.append(known.setdefault(key, findings.finding_of(new[key], fresh)))
                own = judged(result["number"], result.get("evidence"))
                trials.append(
                    rewritten(findings.trial_for(result, found, own), self.cell.mask.text)
                )
                self._recorder.add(self.cell.setup, trials[-1])
        is_short = len(trials) < len(numbers) and not whole.facts.get("ran_out_of_time")
        return trials, _why_none(batch, whole) if is_short or not trials else None

    def _known(self) -> dict[findings.Key, Finding]:
        trials = self._recorder.result(self.cell.setup).records
        found = (each for trial in trials for each in trial.findings if each.is_confirmed)
        return {findings.key_of(each.symptom, each.case): each for each in found}


def _why_none(batch: Trial, whole: Evidence) -> Unavailable:
    if whole.facts.get("ran_out_of_time"):
        return Unavailable("the time was spent before a case came to its end")
    last_line = ["it said nothing", *whole.output.strip().splitlines()][-1]
    cause = batch.reason or batch.signature or last_line
    kind = Unusable if batch.outcome == "environment" else Unavailable
    return kind(f"the cases could not all be run: {cause}", batch.obstacle)

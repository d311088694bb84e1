"""The trials of `stress`. One container runs a batch of cases, and each is filed as a trial."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.host import Host
from rlmatrix.model.bug import KnownCase
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.request import Request
from rlmatrix.model.text import plural
from rlmatrix.model.trial import Trial
from rlmatrix.plan import bugs
from rlmatrix.plan.workloads import StressWorkload
from rlmatrix.report.patches import in_words
from rlmatrix.results.pairing import pair_cells
from rlmatrix.results.patches import fates_of_bugs
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.findings import Findings, program_of
from rlmatrix.run.series import Built, Filed, Series, Work
from rlmatrix.system import progress

_LANES_FOR_A_CORE, _MEMORY_OF_A_LANE = 3, 3 * 2**29  # a case mostly waits for its own processes
_CORES_IN_A_CLUSTER = 4
_SMALLEST_BATCH, _CASES_FOR_A_LANE, _GROWTH = 50, 8, 3
_TIMEOUTS_FOR_A_BATCH, _TIME_TO_REPORT = 6, 15


class Cases(Series):
    weight = 10

    def __init__(self, run: Run, host: Host, cell: Cell, goal: int, *, top_up: bool) -> None:
        super().__init__(run, host, cell, goal, top_up=top_up)
        # A seed, or a case in the settings, is run again and again.
        self._repeats = cell.mode.seed is not None or not cell.scenario.is_search
        records = run.recorder.result(cell.setup).records
        current = [trial for trial in records if self._is_current(trial)]
        run.recorder.set_aside(trial for trial in records if trial not in current)
        self._findings = Findings(cell, run.recorder, current)
        done = current if top_up else []
        self._started = {trial.seed for trial in done if not trial.probe}
        self._have = sum(t.has_verdict for t in done) if self._repeats else len(self._started)
        probed = {trial.probe for trial in done}
        self._probes = [known for known in self._known_cases() if known.signature not in probed]
        # A batch has its cards to itself, and their share of the host.
        usual, capacity = cell.need, host.capacity
        self._side_by_side = max(1, len(usual.among) // usual.gpus) if usual.gpus else 1
        cores = max(1, capacity.cores // self._side_by_side)
        cores = _CORES_IN_A_CLUSTER if capacity.places_trials else cores
        room = (cell.scenario.memory or capacity.memory // self._side_by_side) // _MEMORY_OF_A_LANE
        self._lanes = max(1, min(cores * _LANES_FOR_A_CORE, room - 2))
        memory = cell.scenario.memory or self._lanes * _MEMORY_OF_A_LANE // 2
        self._need = Need(cores, memory, usual.gpus, usual.among)

    def _known_cases(self) -> list[KnownCase]:
        which = self.cell.settings["known_bugs"]
        if self._repeats or which == "none" or "users_env" in self.cell.settings:
            return []
        wanted = (bug for bug in bugs.known() if which == "all" or not bug.fixed_in)
        return [known for bug in wanted for known in bug.cases]

    def _is_current(self, trial: Trial) -> bool:
        """Whether it ran the program that its case has today."""
        if trial.probe:
            cases = (known for known in self._known_cases() if known.signature == trial.probe)
            return any(trial.program == bugs.program_of(known.case, known.runs) for known in cases)
        return bool(trial.program) and trial.program == program_of(self.cell, trial.seed or 0)

    @property
    def need(self) -> Need:
        return self._need

    def missing(self, level: int | None = None) -> int:
        return super().missing(level) + len(self._probes)

    def give_up(self) -> None:
        super().give_up()
        self._probes = []

    def take_work(self, level: int) -> list[Work]:
        count = super().missing(level)
        self._have += count
        unstarted = [n for n in range(count + len(self._started)) if n not in self._started]
        numbers = [self.cell.mode.seed or 0] * count if self._repeats else unstarted[:count]
        # A batch ends with idle lanes, but all of it is lost if it is interrupted.
        size = max(_SMALLEST_BATCH, _CASES_FOR_A_LANE * self._lanes)
        work: list[Work] = []
        if self._probes and self._run.baseline:  # so that their answer does not wait for a search
            work.append(functools.partial(self._run_batch, self._probes, []))
            self._probes = []
        while numbers or self._probes:
            grown = size * (_GROWTH if self._started else 1)
            batch = numbers[: min(grown, math.ceil(count / self._side_by_side))]
            work.append(functools.partial(self._run_batch, self._probes, batch))
            self._started.update(batch)
            numbers, self._probes = numbers[len(batch) :], []
        return work

    def _run_batch(
        self, probes: list[KnownCase], numbers: list[int], built: Built, gpus: Sequence[str]
    ) -> Filed:
        run, setup, count = self._run, self.cell.setup, len(probes) + len(numbers)
        where = f"of {setup.scenario} on {setup.stack}, {setup.driver}"
        try:
            with (
                run.on(self._host),
                progress.activity(f"running {plural(count, 'case')} {where}") as activity,
            ):
                request = replace(self._request(probes, numbers, gpus), on_progress=activity.tell)
                whole = self._host.launcher.run(built.handle, request)
            filed = self._findings.file(whole, count, built.extension_error)
        except Unavailable as error:
            return Filed(error=error)
        if not filed.error:
            failed = f"{sum(trial.failed for trial in filed.trials)} failed ({whole.seconds:.0f} s)"
            outcomes = [trial.outcome for trial in filed.trials]
            progress.verdicts(outcomes, f"{plural(len(outcomes), 'case')} {where}: {failed}")
            if probes:
                self._say_what_became_of_the_bugs()
        return filed

    def _say_what_became_of_the_bugs(self) -> None:
        now = self._run.recorder.result(self.cell.setup)
        old = pair_cells(self._run.baseline, [now])[0].old
        if old and old.cases:
            progress.say(f"against {old.setup.stack}: {in_words(fates_of_bugs(old, now))}")

    def _request(self, probes: list[KnownCase], numbers: list[int], gpus: Sequence[str]) -> Request:
        usual, workload = self.cell.request(0, gpus), self.cell.workload
        assert isinstance(workload, StressWorkload)
        seconds_left = self._run.seconds_left() - _TIME_TO_REPORT
        seconds = min(usual.timeout * _TIMEOUTS_FOR_A_BATCH, seconds_left)
        job = {
            "numbers": numbers,
            "probes": [
                {"case": one.case, "symptom": one.symptom, "style": one.style, "runs": one.runs}
                for one in probes
            ],
            "known": [
                {"symptom": name, "case": words} for name, words in self._findings.known_keys()
            ],
            "rounds": self._findings.rounds_on_this_torch(),
            "lanes": min(self._lanes, len(probes) + len(numbers)),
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

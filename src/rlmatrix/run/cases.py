"""The trials of `stress`. One container runs a batch of cases, and each is filed as a trial."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rlmatrix.hosts.capacity import Need
from rlmatrix.hosts.host import Host
from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.request import Request
from rlmatrix.model.text import plural
from rlmatrix.model.trial import Trial
from rlmatrix.plan import bugs
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.plan.workloads import StressWorkload
from rlmatrix.report.patches import summarise_fates
from rlmatrix.results.pairing import pair_cells
from rlmatrix.results.patches import fates_of_bugs
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.findings import FindingKey, Findings, program_of
from rlmatrix.run.scheduler import BUILD_NEED, can_build_beside_trials
from rlmatrix.run.series import Built, Filed, Series, Work
from rlmatrix.system import harness, progress

# A lane runs one case at a time, which mostly waits for its own processes.
_LANES_FOR_A_CORE = 3
_MEMORY_OF_A_LANE = 3 * 2**29
_LANES_OF_MEMORY_TO_SPARE = 2
_CORES_IN_A_CLUSTER = 4
# A batch ends with idle lanes, but its cases are in no report until then.
_SMALLEST_BATCH = 50
_CASES_FOR_A_LANE = 8
_GROWTH_AFTER_THE_FIRST = 7
_TIMEOUTS_FOR_A_BATCH = 14
_SECONDS_TO_REPORT = 15


class _Batch(NamedTuple):
    """The cases that one container runs: those of known bugs, and drawn ones by their numbers."""

    probes: Sequence[KnownCase]
    numbers: Sequence[int]
    lanes: int
    need: Need

    @property
    def size(self) -> int:
        return len(self.probes) + len(self.numbers)


def _bugs_known_to(scenario: Scenario) -> list[Bug]:
    """Return the bugs whose records a scenario uses."""
    settings = scenario.settings
    if not scenario.is_search or settings["known_bugs"] == "none" or "users_env" in settings:
        return []
    return [bug for bug in bugs.known() if settings["known_bugs"] == "all" or not bug.fixed_in]


def probes_for(scenario: Scenario) -> list[KnownCase]:
    """Return the known bugs' cases that a scenario runs before its own."""
    return [known for bug in _bugs_known_to(scenario) for known in bug.cases]


def _variants_for(scenario: Scenario, release: str) -> list[dict[str, str]]:
    """Return the findings of this release's known bugs, which need no shrinking.

    Their own cases are among them, since a race may stay away at first and come in a drawn case.
    """
    variants = []
    for bug in _bugs_known_to(scenario):
        for signature in bug.signatures:
            name, _, words = signature.partition(" <- ")
            if bug.is_in(release) and harness.is_a_case_of_a_finding(words):
                variants.append({"name": name, "case": words})
    return variants


def lanes_for(cores: int, memory: int) -> int:
    """Return how many cases can run side by side with these cores and bytes."""
    by_memory = memory // _MEMORY_OF_A_LANE - _LANES_OF_MEMORY_TO_SPARE
    return max(1, min(cores * _LANES_FOR_A_CORE, by_memory))


class Cases(Series):
    """Divides a cell of `stress` into batches.

    The known bugs and the first cases are one batch. The others know what that one found.
    """

    weight = 10

    def __init__(self, run: Run, host: Host, cell: Cell, goal: int, *, top_up: bool) -> None:
        super().__init__(run, host, cell, goal, top_up=top_up)
        # A seed, or a case in the settings, is run again and again.
        self._repeats = cell.mode.seed is not None or not cell.scenario.is_search
        earlier = run.recorder.result(cell.setup).started
        current = [trial for trial in earlier if self._is_current(trial)]
        current_ids = {trial.id for trial in current}
        run.recorder.set_aside(trial for trial in earlier if trial.id not in current_ids)
        self._findings = Findings(cell, run.recorder, current)

        done = current if top_up else []
        self._taken_numbers = {trial.seed for trial in done if not trial.probe}
        if self._repeats:
            self._have = sum(trial.has_verdict for trial in done)
        else:
            self._have = len(self._taken_numbers)
        probed = {trial.probe for trial in done}
        wanted = [] if self._repeats else probes_for(cell.scenario)
        self._probes = [known for known in wanted if known.signature not in probed]

    def _is_current(self, trial: Trial) -> bool:
        """Return whether it ran the program that its case has today, and had the room for that."""
        if harness.is_about_a_full_card(trial.reason) or self._lacked_a_card(trial):
            return False
        if trial.probe:
            return any(
                trial.program == bugs.program_of(known.case, known.runs)
                for bug in bugs.known()
                for known in bug.cases
                if known.signature == trial.probe
            )
        return trial.program == program_of(self.cell, trial.seed)

    def _lacked_a_card(self, trial: Trial) -> bool:
        """Return whether it left out a second card, which this host has but could not lend it."""
        had_too_few = 0 < len(trial.gpu_uuids) < self.cell.need.gpus
        return had_too_few and any("cuda:1" in text for text in (*trial.notes, trial.reason or ""))

    def missing(self, level: int | None = None) -> int:
        return super().missing(level) + len(self._probes)

    def give_up(self) -> None:
        super().give_up()
        self._probes = []

    def take_work(self, level: int) -> list[Work]:
        is_a_start = not self._taken_numbers
        numbers = self._take_numbers(super().missing(level))
        probes = self._probes
        self._probes = []
        if not probes and not numbers:
            return []

        lanes, need = self._share_of_the_host(batches=1)
        starting_size = max(_SMALLEST_BATCH, _CASES_FOR_A_LANE * lanes)
        later_size = starting_size * _GROWTH_AFTER_THE_FIRST
        if probes and self._run.baseline:  # so that their answer does not wait for a search
            first_size = 0
        elif is_a_start:
            first_size = starting_size
        else:
            first_size = later_size
        first = _Batch(probes, numbers[:first_size], lanes, need)
        later = self._later_batches(numbers[first_size:], later_size)
        followers = [self._work(batch) for batch in later]
        return [replace(self._work(first), followers=followers)]

    def _take_numbers(self, count: int) -> list[int]:
        """Return the numbers of so many more cases, which then count as taken."""
        self._have += count
        if self._repeats:
            return [self.cell.mode.seed or 0] * count
        candidates = range(count + len(self._taken_numbers))
        numbers = [number for number in candidates if number not in self._taken_numbers][:count]
        self._taken_numbers.update(numbers)
        return numbers

    def _later_batches(self, numbers: list[int], largest: int) -> list[_Batch]:
        """Divide the cases so that every card has a batch."""
        if not numbers:
            return []
        usual = self.cell.need
        side_by_side = max(1, len(usual.among) // usual.gpus) if usual.gpus else 1
        lanes, need = self._share_of_the_host(batches=side_by_side)
        size = min(largest, math.ceil(len(numbers) / side_by_side))
        starts = range(0, len(numbers), size)
        return [_Batch([], numbers[start : start + size], lanes, need) for start in starts]

    def _share_of_the_host(self, batches: int) -> tuple[int, Need]:
        """Return the lanes and the need of a batch, where so many run side by side."""
        capacity = self._host.capacity
        memory_limit = self.cell.scenario.memory
        cores = capacity.cores
        if can_build_beside_trials(cores):
            cores -= BUILD_NEED.cores
        cores = _CORES_IN_A_CLUSTER if capacity.places_trials else max(1, cores // batches)
        lanes = lanes_for(cores, memory_limit or capacity.memory // batches)
        memory = memory_limit or lanes * _MEMORY_OF_A_LANE // 2
        return lanes, replace(self.cell.need, cores=cores, memory=memory)

    def _work(self, batch: _Batch) -> Work:
        return Work(functools.partial(self._run_batch, batch), batch.need, batch.size)

    def _run_batch(self, batch: _Batch, built: Built, gpus: Sequence[str]) -> Filed:
        """Run a batch in one container, and file its cases."""
        setup = self.cell.setup
        where = f"of {setup.scenario} on {setup.stack}, {setup.driver}"
        known = self._findings.known_keys()
        try:
            with (
                self._run.on(self._host),
                progress.activity(f"running {plural(batch.size, 'case')} {where}") as activity,
            ):
                request = replace(self._request(batch, known, gpus), on_progress=activity.tell)
                evidence = self._host.launcher.run(built.handle, request)
            filed = self._findings.file(evidence, batch.size, built.extension_error, known)
        except Unavailable as error:
            return Filed(error=error)
        if not filed.error:
            failed = sum(trial.failed for trial in filed.trials)
            summary = f"{plural(len(filed.trials), 'case')} {where}: {failed} failed"
            outcomes = [trial.outcome for trial in filed.trials]
            progress.record_verdicts(outcomes, f"{summary} ({evidence.seconds:.0f} s)")
            if batch.probes:
                self._say_what_became_of_the_bugs()
        return filed

    def _say_what_became_of_the_bugs(self) -> None:
        new = self._run.recorder.result(self.cell.setup)
        old = pair_cells(self._run.baseline, [new])[0].old
        if old and old.cases:
            progress.say(f"against {old.setup.stack}: {summarise_fates(fates_of_bugs(old, new))}")

    def _telling_message(self, probe: KnownCase) -> str | None:
        """Return the message that shows a bug wherever it is raised, on the bug's own releases.

        Another release may have the same words for another cause.
        """
        bug = bugs.with_signature(probe.signature)
        return probe.message if bug and bug.is_in(self.cell.setup.stack.torchrl) else None

    def _request(self, batch: _Batch, known: Sequence[FindingKey], gpus: Sequence[str]) -> Request:
        """Return the cell's usual request, changed to run this batch."""
        usual = self.cell.request(0, gpus)
        workload = self.cell.workload
        assert isinstance(workload, StressWorkload)
        seconds_left = self._run.seconds_left() - _SECONDS_TO_REPORT
        seconds = min(usual.timeout * _TIMEOUTS_FOR_A_BATCH, seconds_left)
        job = {
            "numbers": batch.numbers,
            "probes": [
                {
                    "case": probe.case,
                    "symptom": probe.symptom,
                    "message": self._telling_message(probe),
                    "style": probe.style,
                    "style_holds": probe.style_holds_on(self.cell.setup.stack),
                    "runs": probe.runs,
                    "fresh": probe.fresh,
                }
                for probe in batch.probes
            ],
            "variants": _variants_for(self.cell.scenario, self.cell.setup.stack.torchrl),
            "known": [key._asdict() for key in known],
            "rounds": self._findings.rounds_on_this_torch(),
            "lanes": min(batch.lanes, batch.size),
            "seconds": max(seconds, _SECONDS_TO_REPORT),
            "trace": usual.trace,
            "timeout": usual.timeout,
        }
        placement = replace(usual.placement, processes=batch.need.cores, memory=batch.need.memory)
        return replace(
            usual,
            arguments=replace(workload, job=job).arguments,
            trace=False,  # a process can have one tracer, and each case has its own
            timeout=max(seconds, 0) + 4 * _SECONDS_TO_REPORT,
            placement=placement,
            can_wrap_up=True,
        )

"""What the results say of a user's program: the bugs that it may have, and what a stack changes."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rlmatrix.model.bug import Bug
from rlmatrix.model.evidence import CollectorUse
from rlmatrix.model.trial import Trial
from rlmatrix.plan import bugs
from rlmatrix.results.cells import CellResult, grouped
from rlmatrix.system import harness

# What a long training does to the calls that a short one was seen to make.
_IN_THE_LONG_RUN = {"update": ("age_update", "train"), "reset": ("age_reset",), "next": ("soak",)}
_LEAST_SHARE = 0.05  # of a difference that is worth telling


def matching_bugs(cell: CellResult) -> dict[Bug, str]:
    """Return the bugs of the cell's torchrl whose settings one of the user's collectors has.

    Each comes with the file and line of the first such collector.
    """
    uses = {use.place: use for trial in cell.started for use in trial.collectors}
    if not uses:
        return {}
    matching = {}
    for bug in sorted(bugs.known(), key=lambda bug: bug.severity):
        if not bug.is_in(cell.setup.stack.torchrl):
            continue
        for use in uses.values():
            if _has_the_settings(use, bug):
                matching[bug] = use.place
                break
    return matching


def _has_the_settings(use: CollectorUse, bug: Bug) -> bool:
    words = {*use.options, *harness.case_in_words(use.options).split(", ")}
    if words.intersection(bug.unless):
        return False
    calls = ["next", *use.calls]
    if "collector" not in use.options:  # only in workers does seeding reset, as cases take it to
        calls = [call for call in calls if call != "seed"]
    calls += [more for call in calls for more in _IN_THE_LONG_RUN.get(call, ())]
    return any(harness.has_the_settings_of(known.case, use.options, calls) for known in bug.cases)


@dataclass(frozen=True)
class Shift:
    """A figure that differs between two stacks by more than between the trials of either."""

    name: str
    before: float
    after: float


def shifts(old: CellResult, new: CellResult) -> Iterator[Shift]:
    """Yield each figure, such as peak memory, that clearly differs between two cells."""
    old_figures = _figures(old)
    new_figures = _figures(new)
    for name, before in old_figures.items():
        after = new_figures.get(name, [])
        if len(before) < 2 or len(after) < 2:  # one trial has no spread
            continue
        spread = max(max(before) - min(before), max(after) - min(after))
        gap = max(min(before) - max(after), min(after) - max(before))
        if gap > max(spread, _LEAST_SHARE * max(before)):
            yield Shift(name, statistics.median(before), statistics.median(after))


def _figures(cell: CellResult) -> dict[str, list[float]]:
    """Return, by a figure's name, its value in each trial that had a collector."""
    figures: dict[str, list[float]] = {}
    for trial in cell.trials:
        if not trial.collectors:
            continue
        memory = trial.peak_memory or {}
        measured = {
            "CUDA contexts": trial.cuda_contexts,
            "peak host memory": memory.get("host"),
            "peak GPU memory": memory.get("gpu", 0) if trial.cuda_contexts is not None else None,
            "frames a second": trial.collectors[0].frames_a_second,
        }
        for name, value in measured.items():
            if value is not None:
                figures.setdefault(name, []).append(value)
    return figures


def new_warnings(old: CellResult, new: CellResult) -> list[str]:
    """Return the warnings that only the new cell's trials gave."""
    known = {warning for trial in old.trials for warning in trial.warnings}
    seen = dict.fromkeys(warning for trial in new.trials for warning in trial.warnings)
    return [warning for warning in seen if warning not in known]


def digests_of(trial: Trial) -> dict[str, str]:
    """Return the checksum of each entry of each collector's first batch."""
    has_one_collector = len(trial.collectors) == 1
    digests = {}
    for number, use in enumerate(trial.collectors, start=1):
        for key, digest in use.digests.items():
            name = key if has_one_collector else f"{key} of collector {number}"
            digests[name] = digest
    return digests


def steady_keys(trials: Sequence[Trial]) -> set[str] | None:
    """Return the entries on which two runs on one stack agree, or None if nothing tells.

    Runs with different seeds tell only if they agree in everything, as when a program seeds itself.
    """
    with_data = [trial for trial in trials if digests_of(trial)]
    for runs in grouped(with_data, lambda trial: trial.seed).values():
        if len(runs) > 1:
            first = digests_of(runs[0])
            second = digests_of(runs[1])
            return {key for key, digest in first.items() if second.get(key) == digest}
    distinct = {tuple(digests_of(trial).items()) for trial in with_data}
    if len(with_data) > 1 and len(distinct) == 1:
        return set(digests_of(with_data[0]))
    return None


def differing_keys(old: Sequence[Trial], new: Sequence[Trial]) -> list[str] | None:
    """Return the entries that differ for one seed, or None if no two runs can be compared."""
    old_by_seed = {trial.seed: digests_of(trial) for trial in old if digests_of(trial)}
    new_by_seed = {trial.seed: digests_of(trial) for trial in new if digests_of(trial)}
    shared_seeds = [seed for seed in old_by_seed if seed in new_by_seed]
    if not shared_seeds:
        return None
    before = old_by_seed[shared_seeds[0]]
    after = new_by_seed[shared_seeds[0]]
    differing = [key for key in before | after if before.get(key) != after.get(key)]
    if not differing:
        return []
    steady_before = steady_keys(old)
    steady_after = steady_keys(new)
    if steady_before is None or steady_after is None:
        return None
    steady = steady_before & steady_after
    on_one_side_only = before.keys() ^ after.keys()
    return [key for key in differing if key in steady or key in on_one_side_only]

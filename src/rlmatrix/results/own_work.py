"""What the results say of a user's own program: the bugs that it may have, and what a stack changes."""

import itertools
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
    """Return each bug of its torchrl whose settings one of its collectors has, with that one."""
    uses = {use.place: use for trial in cell.started for use in trial.collectors}
    found = {}
    for bug in sorted(bugs.known() if uses else (), key=lambda bug: bug.severity):
        if bug.is_in(cell.setup.stack.torchrl):
            places = (place for place, use in uses.items() if _has_the_settings(use, bug))
            if place := next(places, None):
                found[bug] = place
    return found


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
    before, after = _figures(old), _figures(new)
    for name in (name for name in before if name in after):
        ones, others = before[name], after[name]
        if min(len(ones), len(others)) < 2:  # one trial has no spread
            continue
        spread = max(max(values) - min(values) for values in (ones, others))
        gap = max(min(ones) - max(others), min(others) - max(ones))
        if gap > max(spread, _LEAST_SHARE * max(ones)):
            yield Shift(name, statistics.median(ones), statistics.median(others))


def _figures(cell: CellResult) -> dict[str, list[float]]:
    figures: dict[str, list[float]] = {}
    for trial in (trial for trial in cell.trials if trial.collectors):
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
    known = {warning for trial in old.trials for warning in trial.warnings}
    seen = dict.fromkeys(warning for trial in new.trials for warning in trial.warnings)
    return [warning for warning in seen if warning not in known]


def digests_of(trial: Trial) -> dict[str, str]:
    """Return the checksum of each entry of each collector's first batch."""
    has_one = len(trial.collectors) == 1
    return {
        key if has_one else f"{key} of collector {number}": digest
        for number, use in enumerate(trial.collectors, start=1)
        for key, digest in use.digests.items()
    }


def steady_keys(trials: Sequence[Trial]) -> set[str] | None:
    """Return the entries on which two runs on one stack agree, or None if nothing tells.

    Runs with different seeds tell only if they agree in everything, as when a program seeds itself.
    """
    by_seed = grouped((trial for trial in trials if digests_of(trial)), lambda trial: trial.seed)
    for runs in by_seed.values():
        for one, other in itertools.pairwise(map(digests_of, runs)):
            return {key for key, digest in one.items() if other.get(key) == digest}
    distinct = {tuple(digests_of(runs[0]).items()) for runs in by_seed.values()}
    return {*dict(*distinct)} if len(distinct) == 1 < len(by_seed) else None


def differing_keys(old: Sequence[Trial], new: Sequence[Trial]) -> list[str] | None:
    """Return the entries that differ for one seed, or None if no two runs can be compared."""
    before = {trial.seed: digests_of(trial) for trial in old if digests_of(trial)}
    after = {trial.seed: digests_of(trial) for trial in new if digests_of(trial)}
    if not (shared := [seed for seed in before if seed in after]):
        return None
    one, other = before[shared[0]], after[shared[0]]
    differing = [key for key in {**one, **other} if one.get(key) != other.get(key)]
    steady = [steady_keys(old), steady_keys(new)]
    if not differing:
        return []
    if steady[0] is None or steady[1] is None:
        return None
    is_steady = steady[0] & steady[1]
    return [key for key in differing if key in is_steady or (key in one) != (key in other)]

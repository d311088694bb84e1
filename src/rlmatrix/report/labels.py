"""The short words in which every format speaks of a cell."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from rlmatrix.model.bug import Bug
from rlmatrix.model.setup import Setup
from rlmatrix.model.stack import Stack, title_of
from rlmatrix.model.text import plural
from rlmatrix.results import own_work, rates
from rlmatrix.results.cells import CellResult

OUTCOME_NAMES = {"gpu-oom": "OOM", "host-oom": "host OOM", "child-cuda": "child CUDA"}
NO_EXTENSION = "TorchRL's compiled extension does not load, so prioritized replay fails"
_USUAL_SETTINGS = {
    "start_method": "spawn",
    "hide_gpu": False,
    "fresh": False,
    "only_policy": False,
    "no_cuda_sync": False,
    "gpus": 1,
    "shm": 2**30,
    "timeout": 600,
}


def outcome_name(outcome: str) -> str:
    return OUTCOME_NAMES.get(outcome, outcome)


def without_hyphens(outcome: str) -> str:
    return outcome.replace("-", " ")


def headers(axes: Sequence[str]) -> list[str]:
    return [title_of(axis) for axis in axes]


def stack_columns(stack: Stack, axes: Sequence[str]) -> list[str]:
    """Return a stack's value for each axis: "-" if it lacks the axis, "?" if it is not known."""
    return [stack.get(axis, "-") or "?" for axis in axes]


def stack_name(setup: Setup) -> str:
    """Name a cell's stack in full, with tensordict even where that is the usual one."""
    stack = setup.stack
    parts = [
        f"torch {stack.torch}+{stack.cuda}",
        f"torchrl {stack.torchrl}",
        f"tensordict {stack.tensordict or '?'}",
        f"py{stack.python}",
    ]
    parts += [f"{name} {version}" for name, version in stack.packages.items()]
    return ", ".join(parts)


def driver_and_engine(setup: Setup) -> str:
    """Name a cell's driver and its engine."""
    return ", ".join(filter(None, [driver(setup), setup.engine]))


def driver(setup: Setup) -> str:
    """Name a cell's driver, with the version, GPU and platform where those add something.

    The name always says `simulated` where the driver is, whatever the row is called.
    """
    name = setup.driver
    if setup.simulated and "simulated" not in name:
        name += " (simulated)"
    version = None if setup.driver_version == setup.driver else setup.driver_version
    gpu = None if setup.simulated else setup.gpu
    platform = None if setup.platform in ("linux", setup.driver) else setup.platform
    return ", ".join(filter(None, [name, version, gpu, platform]))


def scenario(setup: Setup) -> str:
    """Name a cell's scenario, with its mode if it has one."""
    return f"{setup.work} ({setup.mode})" if setup.mode else setup.work


def cell_name(setup: Setup) -> str:
    return f"{scenario(setup)} on {setup.stack} [{driver_and_engine(setup)}]"


def _percent(rate: float, rounding: Callable[[float], int]) -> str:
    """Return a rate as a percentage, with more decimals the smaller it is."""
    if rate >= 0.095:
        scale = 1
    elif rate >= 0.0095:
        scale = 10
    else:
        scale = 1000
    scaled = round(rate * 100 * scale, 6)  # or a float's error could be rounded to a whole step
    return f"{rounding(scaled) / scale:g}"


def bounds(failures: int, trials: int) -> str:
    """Return the bounds on a failure rate, such as "<5%" or "24-99%"."""
    # Rounded outwards, so that what is shown is still a bound.
    low = _percent(rates.lower_bound(failures, trials), math.floor)
    high = _percent(rates.upper_bound(failures, trials), math.ceil)
    if not failures:
        return f"<{high}%"
    if failures == trials:
        return f">{low}%"
    return f"{low}-{high}%"


def _count_findings(cell: CellResult) -> str:
    """Say how many findings a cell of `stress` has, in how many cases."""
    signatures = {failure.signature for failure in cell.failures}
    findings = plural(len(signatures), "finding") if signatures else "no finding"
    return f"{findings} in {plural(cell.case_count, 'case')}"


def _count_tests(cell: CellResult) -> str:
    """Say how many of a suite's tests ended in each way, and what failed outside them."""
    states = Counter(_state_of(test) for test in cell.tests.values())
    parts = [f"{count} {without_hyphens(state)}" for state, count in sorted(states.items())]
    text = f"tests: {', '.join(parts)}"
    outside = cell.parts[None]
    if outside.failed:
        text += f"; outside them {counts(outside)}"
    return text


def _state_of(test: CellResult) -> str:
    if test.failed:
        return "failed"
    if test.trials:
        return "passed"
    return test.records[-1].outcome


def counts(cell: CellResult) -> str:
    """Return a cell's result in short: without the bounds, which need the legend."""
    if cell.is_absent:
        return "no failure"
    if cell.tests:
        return _count_tests(cell)
    if cell.cases:
        return _count_findings(cell)
    trials = len(cell.trials)
    if not cell.failures:
        return f"ok {trials}/{trials}"
    return ", ".join(
        f"{outcome_name(failure.outcome)} {len(failure.trials)}/{trials}"
        for failure in cell.failures
    )


def result(cell: CellResult) -> str:
    """Return a cell's result in full: its counts with their bounds, and what got no verdict."""
    parts = [counts(cell)] if cell.cases or cell.tests else _counts_with_bounds(cell)
    without_verdict = Counter(record.outcome for record in cell.records if not record.has_verdict)
    for outcome, count in without_verdict.items():
        name = without_hyphens(outcome)
        parts.append(f"{count} {name}" if cell.trials else name)
    # Contexts are shown only where no process has a reason to hold one.
    if cell.cuda_contexts is not None and "room" in cell.setup.settings:
        parts.append(f"{cell.cuda_contexts} ctx")
    if cell.notes:
        parts.append("see the notes")
    return ", ".join(parts)


def _counts_with_bounds(cell: CellResult) -> list[str]:
    trials = len(cell.trials)
    if trials and not cell.failures:
        return [f"ok {trials}/{trials} ({bounds(0, trials)})"]
    parts = []
    for failure in cell.failures:
        failed = len(failure.trials)
        remark = bounds(failed, trials)
        if failure.outcome == cell.setup.expect:
            remark += ", expected"
        parts.append(f"{outcome_name(failure.outcome)} {failed}/{trials} ({remark})")
    return parts


def reasons_not_run(cells: Sequence[CellResult]) -> list[str]:
    """Return a line for each reason for a missing verdict, with its cells and their drivers."""
    drivers_by_reason: dict[str, Counter[str]] = {}
    for cell in cells:
        reasons = dict.fromkeys(
            f"{without_hyphens(record.outcome)}: {record.reason}"
            for record in cell.records
            if not record.has_verdict
        )
        for reason in reasons:
            drivers = drivers_by_reason.setdefault(reason, Counter())
            drivers[driver_and_engine(cell.setup)] += 1
    return [
        f"{plural(drivers.total(), 'cell')} [{'; '.join(drivers)}], {reason}"
        for reason, drivers in drivers_by_reason.items()
    ]


def anchor_of(bug: Bug) -> str:
    return f"bug-{bug.id}"


def kind(bug: Bug) -> str:
    """Name a bug's column in the table, or its outcome if that column is "other"."""
    return without_hyphens(bug.outcome) if bug.column == "other" else bug.column


def title(bug: Bug) -> str:
    return plain(bug.title)


def plain(text: str) -> str:
    """Return a record's text without the backticks that mark its code."""
    return text.replace("`", "")


def matches(cell: CellResult) -> list[str]:
    """Name each known bug whose settings one of the user's collectors has."""
    return [
        f"the collector at {location} has the settings of the known bug {bug.id}. {title(bug)}. "
        f"Way round: {plain(bug.way_round)}"
        for bug, location in own_work.matching_bugs(cell).items()
    ]


def trial_notes(cell: CellResult) -> list[str]:
    """Return the known bugs that a cell matches, and each note with how many trials have it."""
    counted = [f"{note} ({plural(count, 'trial')})" for note, count in cell.notes.items()]
    return matches(cell) + counted


def notes(cell: CellResult) -> list[str]:
    """Return the notes on a cell's trials and on its stack."""
    all_notes = trial_notes(cell)
    if cell.extension_error:
        all_notes.append(f"{NO_EXTENSION}: {cell.extension_error}")
    return all_notes


def settings(setup: Setup) -> str:
    """List those of a cell's settings that are not the usual ones."""
    return ", ".join(
        f"{name} {_format_setting(name, value)}"
        for name, value in setup.settings.items()
        if name != "ipc" and value != _USUAL_SETTINGS.get(name)
    )


def _format_setting(name: str, value: Any) -> str:
    if name in ("shm", "memory"):
        return f"{value / 2**20:g} MiB"
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower()

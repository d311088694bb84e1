"""The short words in which every format speaks of a cell."""

import math
from collections import Counter
from collections.abc import Sequence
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


def headers(axes: Sequence[str]) -> list[str]:
    return [*map(title_of, axes)]


def stack_columns(stack: Stack, axes: Sequence[str]) -> list[str]:
    return [stack.get(axis, "-") or "?" for axis in axes]


def stack_name(setup: Setup) -> str:
    stack = setup.stack
    core = f"torch {stack.torch}+{stack.cuda}, torchrl {stack.torchrl}"
    rest = f"tensordict {stack.tensordict or '?'}, py{stack.python}"
    return ", ".join([core, rest, *map(" ".join, stack.packages.items())])


def site(setup: Setup) -> str:
    """Name its driver and its engine."""
    return ", ".join(filter(None, [driver(setup), setup.engine]))


def driver(setup: Setup) -> str:
    """Name its driver. That always says `simulated` where it is, whatever the row is called."""
    name = (
        setup.driver
        if "simulated" in setup.driver or not setup.simulated
        else f"{setup.driver} (simulated)"
    )
    version = None if setup.driver_version == setup.driver else setup.driver_version
    gpu = None if setup.simulated else setup.gpu
    platform = None if setup.platform in ("linux", setup.driver) else setup.platform
    return ", ".join(filter(None, [name, version, gpu, platform]))


def scenario(setup: Setup) -> str:
    return f"{setup.work} ({setup.mode})" if setup.mode else setup.work


def cell_name(setup: Setup) -> str:
    return f"{scenario(setup)} on {setup.stack} [{site(setup)}]"


def _percent(rate: float, up: bool) -> str:
    """Rounded outwards, so that what is shown is still a bound."""
    scale = 1 if rate >= 0.095 else 10 if rate >= 0.0095 else 1000
    return f"{(math.ceil if up else math.floor)(round(rate * 100 * scale, 6)) / scale:g}"


def bounds(failures: int, trials: int) -> str:
    low = _percent(rates.lower_bound(failures, trials), up=False)
    high = _percent(rates.upper_bound(failures, trials), up=True)
    return f"<{high}%" if not failures else f">{low}%" if failures == trials else f"{low}-{high}%"


def findings_in(cells: Sequence[CellResult]) -> str:
    """Of `stress`."""
    found = {failure.signature for cell in cells for failure in cell.failures}
    cases = plural(sum(cell.case_count for cell in cells), "case")
    return f"{plural(len(found), 'finding') if found else 'no finding'} in {cases}"


def _tests_in(cell: CellResult) -> str:
    def state(test: CellResult) -> str:
        return "failed" if test.failed else "passed" if test.trials else test.records[-1].outcome

    states = Counter(map(state, cell.tests.values()))
    told = [f"{n} {name.replace('-', ' ')}" for name, n in sorted(states.items())]
    outside = [counts(rest)] if (rest := cell.parts[None]).failed else []
    return f"tests: {', '.join(told)}" + "".join(f"; outside them {each}" for each in outside)


def counts(cell: CellResult) -> str:
    """Without the bounds, which need the legend."""
    if cell.is_absent:
        return "no failure"
    if cell.tests:
        return _tests_in(cell)
    if cell.cases:
        return findings_in([cell])
    count = len(cell.trials)
    failures = (f"{outcome_name(f.outcome)} {len(f.trials)}/{count}" for f in cell.failures)
    return ", ".join(failures) or f"ok {count}/{count}"


def result(cell: CellResult) -> str:
    count, parts = len(cell.trials), []
    if cell.cases or cell.tests:
        parts.append(counts(cell))
    for failure in [] if parts else cell.failures:
        failed = len(failure.trials)
        expected = ", expected" if failure.outcome == cell.setup.expect else ""
        parts.append(
            f"{outcome_name(failure.outcome)} {failed}/{count} ({bounds(failed, count)}{expected})"
        )
    if count and not parts:
        parts.append(f"ok {count}/{count} ({bounds(0, count)})")
    for outcome, number in Counter(
        each.outcome for each in cell.records if not each.has_verdict
    ).items():
        parts.append((f"{number} " if count else "") + outcome.replace("-", " "))
    # Only where no process has a reason to hold one.
    if cell.cuda_contexts is not None and "room" in cell.setup.settings:
        parts.append(f"{cell.cuda_contexts} ctx")
    return ", ".join([*parts, *["see the notes"] * bool(cell.notes)])


def reasons_not_run(cells: Sequence[CellResult]) -> list[str]:
    sites: dict[str, Counter[str]] = {}
    for cell in cells:
        lost = (each for each in cell.records if not each.has_verdict)
        for reason in dict.fromkeys(f"{e.outcome.replace('-', ' ')}: {e.reason}" for e in lost):
            sites.setdefault(reason, Counter())[site(cell.setup)] += 1
    return [
        f"{plural(where.total(), 'cell')} [{'; '.join(where)}], {reason}"
        for reason, where in sites.items()
    ]


def anchor_of(bug: Bug) -> str:
    return f"bug-{bug.id}"


def kind(bug: Bug) -> str:
    return bug.outcome.replace("-", " ") if bug.column == "other" else bug.column


def title(bug: Bug) -> str:
    return plain(bug.title)


def plain(text: str) -> str:
    """Return a record's text without the backticks that mark its code."""
    return text.replace("`", "")


def matches(cell: CellResult) -> list[str]:
    """Name each known bug whose settings one of the user's collectors has."""
    return [
        f"the collector at {place} has the settings of the known bug {bug.id}. {title(bug)}. "
        f"Way round: {plain(bug.way_round)}"
        for bug, place in own_work.matching_bugs(cell).items()
    ]


def trial_notes(cell: CellResult) -> list[str]:
    counted = (f"{note} ({plural(count, 'trial')})" for note, count in cell.notes.items())
    return [*matches(cell), *counted]


def notes(cell: CellResult) -> list[str]:
    """Its trials' and its stack's."""
    of_stack = [f"{NO_EXTENSION}: {cell.extension_error}"] if cell.extension_error else []
    return [*trial_notes(cell), *of_stack]


def settings(setup: Setup) -> str:
    shown = {k: v for k, v in setup.settings.items() if _USUAL_SETTINGS.get(k) != v and k != "ipc"}
    return ", ".join(f"{name} {_setting(name, value)}" for name, value in shown.items())


def _setting(name: str, value: Any) -> str:
    if name in ("shm", "memory"):
        return f"{value / 2**20:g} MiB"
    if isinstance(value, dict):
        return " ".join(f"{key}={each}" for key, each in value.items())
    if isinstance(value, list):
        return " ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value).lower()

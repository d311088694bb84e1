"""From a recorded setup back to a plan with that one cell."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rlmatrix.errors import BadInput
from rlmatrix.lock.store import LockStore
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import DriverRow, Filter
from rlmatrix.plan import stacks
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.plan.selection import Selection
from rlmatrix.results.records import Setup
from rlmatrix.run.cell import LIMITS
from rlmatrix.stack import Stack

_COMPARED = {
    "stack": "stack",
    "lock": "lock",
    "code": "workload's code",
    "settings": "settings",
    "driver_version": "driver",
    "gpu": "GPU model",
    "engine": "engine",
}


def plan_for(setup: Setup, load: Callable[[Path | None], MatrixFile]) -> Plan:
    """`load` is given the matrix that the trial named, if it named one."""
    words = list(setup.asked_by)
    source = load(Path(words[1]) if words[:1] == ["-f"] else None)
    words = words[2:] if words[:1] == ["-f"] else words
    script = Path(words[0]) if len(words) == 1 else None
    row = _row(setup, source)
    matrix = source.matrix.model_copy(update={"drivers": [row]})
    only = Filter(driver=[row.label]) if row.host else None  # or this machine's GPU would run it
    selection = Selection(only=only, scenarios=() if script else [setup.scenario], script=script)
    plan = make_plan(replace(source, matrix=matrix), selection, _wanted(setup, source))
    return replace(plan, scenarios=[_as_recorded(plan.scenarios[0], setup)])


def mode_with_seed(setup: Setup, seed: int | None) -> str:
    without = re.sub(r"seed \d+", "", setup.mode)
    return " ".join([*without.split(), f"seed {seed}"])


def differences(recorded: Setup, now: Setup) -> list[str]:
    def value(setup: Setup, field: str) -> object:
        return setup.stack.as_json() if field == "stack" else getattr(setup, field)

    return [
        name for field, name in _COMPARED.items() if value(recorded, field) != value(now, field)
    ]


def _row(setup: Setup, source: MatrixFile) -> DriverRow:
    if not setup.simulated:
        rows = (row for row in source.matrix.drivers if row.label == setup.row)
        return next(rows, DriverRow.model_construct(driver=setup.driver_version or setup.driver))
    hosts = (row.host for row in source.matrix.drivers if row.label == setup.row)
    ipc = setup.settings.get("ipc", "working")
    return DriverRow(driver="simulated", name=setup.row, ipc=ipc, host=next(hosts, None))


def _wanted(setup: Setup, source: MatrixFile) -> Stack:
    """The stack as it was asked for, which is what names its lock."""
    locks, stack = LockStore(source.folder / source.matrix.locks), setup.stack
    in_matrix = [each.wanted for each in stacks.expand(source, locks) if not each.skipped_because]
    if stack.is_patched:
        for each in in_matrix:
            if each.sources and (each.torch, each.python) == (stack.torch, stack.python):
                return each
        raise BadInput(f"{stack} was built from a source that {source.path} no longer names")
    spellings = [
        replace(stack, tensordict=tensordict, cuda=cuda)
        for tensordict in (None, stack.tensordict)
        for cuda in (stack.cuda, "pypi")
    ]
    return next((each for each in spellings + in_matrix if locks.settled(each) == stack), stack)


def _as_recorded(scenario: Scenario, setup: Setup) -> Scenario:
    """Only its files come from the matrix as it is now."""
    recorded, fields = (
        setup.settings,
        scenario.builtin.model.model_fields if scenario.builtin else {},
    )
    entry = scenario.entry.model_copy(
        update={
            "settings": {name: value for name, value in recorded.items() if name in fields},
            "gpus": recorded.get("gpus", 1),
            "args": recorded.get("args", []),
            "requires": recorded.get("requires", []),
            "expect": setup.expect,
        }
    )
    limits = {name: recorded[name] for name in LIMITS if name in recorded}
    unlimited = replace(scenario, memory=None, descriptors=None)
    return replace(unlimited, entry=entry, env=recorded.get("env", {}), **limits)

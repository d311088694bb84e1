"""From a recorded trial back to a plan with that one cell."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmatrix.investigate.repro.choose import Chosen, script_of
from rlmatrix.matrix.load import DEFAULT_MATRIX, MatrixFile, load_if_there
from rlmatrix.matrix.model import DriverRow, family_of
from rlmatrix.model.credentials import MASK
from rlmatrix.model.errors import BadInput
from rlmatrix.model.setup import Mode, Setup
from rlmatrix.model.stack import Stack
from rlmatrix.model.trial import Finding, Trial
from rlmatrix.model.versions import will_satisfy
from rlmatrix.plan import stacks
from rlmatrix.plan.locks import LockStore
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.scenarios import Scenario
from rlmatrix.plan.selection import Selection
from rlmatrix.plan.workloads import Script
from rlmatrix.report import labels
from rlmatrix.results import unmasked
from rlmatrix.results.boundary import mask_for, rewritten
from rlmatrix.results.cells import CellResult
from rlmatrix.system import progress


@dataclass(frozen=True)
class Recorded:
    cell: CellResult
    trial: Trial
    plan: Plan
    finding: Finding | None = None

    @classmethod
    def of(cls, chosen: Chosen, matrix: Path) -> "Recorded":
        cell, trial, failure = chosen
        if failure and (failure.finding or trial.later):
            trial = replace(
                trial, outcome=failure.outcome, signature=failure.signature, lines=failure.lines
            )
        progress.say(f"trial {trial.id}, {labels.cell_name(cell.setup)}: {trial.outcome}")
        plan = plan_for(cell.setup, matrix)
        if failure and failure.test and plan.scenarios[0].is_whole_suite:
            plan = replace(plan, scenarios=[plan.scenarios[0].with_test(failure.test)])
        return cls(cell, trial, plan, chosen.finding)

    def running(self, scenario: Scenario) -> Plan:
        return replace(self.plan, scenarios=[scenario])

    def with_standalone_script(self, folder: Path) -> Plan:
        """Its plan, where a finding's script, written in this folder, stands in for `stress`."""
        if not self.plan.scenarios[0].is_stress:
            return self.plan
        (path := folder / "finding.py").write_text(script_of(self.finding), encoding="utf-8")
        cards = 2 if "cuda:1" in path.read_text(encoding="utf-8") else self.plan.scenarios[0].gpus
        return self.running(
            replace(
                self.plan.scenarios[0],
                check=False,
                workload=Script(files={path.name: path}),
                gpus=cards,
            )
        )

    @property
    def mode(self) -> Mode:
        return replace(Mode.parse(self.cell.setup.mode), seed=self.trial.seed)

    def differences(self, now: Setup) -> list[str]:
        if self.finding:  # whose case or script has a code and settings of its own
            before = self.cell.setup
            now = replace(now, code=before.code, settings=before.settings)
        if "test" not in self.cell.setup.settings:  # one test stands for its suite
            now = replace(now, settings={k: v for k, v in now.settings.items() if k != "test"})
        if found := self.cell.setup.differences(now):
            progress.say(f"not the same as in that trial: {', '.join(found)}")
        return found


def plan_for(setup: Setup, matrix: Path) -> Plan:
    """Unless another is given, the matrix is the one that the trial named."""
    words = list(setup.asked_by)
    if words[:1] == ["-f"]:
        matrix, words = (
            Path(words[1]).expanduser() if matrix == DEFAULT_MATRIX else matrix,
            words[2:],
        )
    source, script = load_if_there(matrix), Path(words[0]).expanduser() if len(words) == 1 else None
    row = _row(setup, source)
    only = [f"driver={row.label}"] if row.host else []  # or this machine's GPU would run it
    kept = unmasked.settings_of(setup)
    names = [] if script else [family_of(setup.scenario)]
    arguments = (kept or setup.settings).get("args", ())
    selection = Selection(None, only, names, script, arguments=arguments)
    with_one_row = replace(source, matrix=source.matrix.model_copy(update={"drivers": [row]}))
    plan = make_plan(with_one_row, selection, _wanted(setup, source))
    now = next((each for each in plan.scenarios if each.name == setup.scenario), plan.scenarios[0])
    scenario = now.as_recorded(kept or _with_todays_values(setup, now))
    return replace(plan, scenarios=[replace(scenario, name=setup.scenario, expect=setup.expect)])


def _with_todays_values(setup: Setup, today: Scenario) -> dict[str, Any]:
    """Return the recorded settings, with what is masked in them taken from today's matrix."""
    masked_today = rewritten(today.settings, mask_for(today.settings).text)
    settings = {
        key: today.settings[key] if masked_today.get(key) == value else value
        for key, value in setup.settings.items()
    }
    env = {
        name: today.env.get(name, os.environ.get(name, value)) if MASK in value else value
        for name, value in settings.get("env", {}).items()
    }
    settings |= {"env": env} if env else {}
    if still_masked := [key for key, value in settings.items() if MASK in str(value)]:
        progress.say(
            f"that trial's `{'` and `'.join(still_masked)}` had a credential, which is not stored "
            f"and which the matrix does not give; {MASK} stands in for it"
        )
    return settings


def _row(setup: Setup, source: MatrixFile) -> DriverRow:
    row = next((each for each in source.matrix.drivers if each.label == setup.row), None)
    if not setup.simulated:
        return row or DriverRow.model_construct(driver=setup.driver_version or setup.driver)
    ipc, host = setup.settings.get("ipc", "working"), row.host if row else None
    platform = setup.platform if setup.platform == "wsl2" else row.platform if row else None
    return DriverRow(driver="simulated", name=setup.row, ipc=ipc, platform=platform, host=host)


def _wanted(setup: Setup, source: MatrixFile) -> Stack:
    """The stack as it was asked for, which is what names its lock."""
    locks, stack = LockStore(source.folder / source.matrix.locks), setup.stack
    in_matrix = [each.wanted for each in stacks.expand(source, locks) if not each.skipped_because]
    if stack.is_patched:
        for each in in_matrix:
            is_alike = (each.torch, each.python) == (stack.torch, stack.python) and all(
                name in each and will_satisfy(f"=={version}", each.packages[name])
                for name, version in stack.packages.items()
            )
            if each.sources and is_alike:
                return each
        raise BadInput(f"{stack} was built from a source that {source.path} no longer names")
    spellings = [
        stack.with_(tensordict=tensordict, cuda=cuda)
        for tensordict in (None, stack.tensordict)
        for cuda in (stack.cuda, "pypi")
    ]
    candidates = (*filter(None, [setup.asked_as]), *spellings, *in_matrix)
    return next((each for each in candidates if locks.settled(each) == stack), stack)

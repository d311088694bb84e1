"""From a recorded trial back to a plan with that one cell."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmatrix.investigate.repro.choose import ChosenTrial, script_of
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
from rlmatrix.results.boundary import mask_for, with_text_replaced
from rlmatrix.results.cells import CellResult
from rlmatrix.system import progress


@dataclass(frozen=True)
class RecordedTrial:
    """A stored trial, and the plan that runs it again."""

    cell: CellResult
    trial: Trial
    plan: Plan
    finding: Finding | None = None

    @classmethod
    def of(cls, chosen: ChosenTrial, matrix: Path) -> "RecordedTrial":
        """Restore the chosen trial's plan, and say which trial that is."""
        cell, trial, failure = chosen
        # A trial can have several failures, and the chosen one stands for it from here on.
        if failure and (failure.finding or trial.later):
            trial = replace(
                trial, outcome=failure.outcome, signature=failure.signature, lines=failure.lines
            )
        progress.say(f"trial {trial.id}, {labels.cell_name(cell.setup)}: {trial.outcome}")
        plan = plan_for(cell.setup, matrix)
        if failure and failure.test and plan.scenarios[0].is_whole_suite:
            plan = replace(plan, scenarios=[plan.scenarios[0].with_test(failure.test)])
        return cls(cell, trial, plan, chosen.finding)

    def plan_with(self, scenario: Scenario) -> Plan:
        return replace(self.plan, scenarios=[scenario])

    def with_standalone_script(self, folder: Path) -> Plan:
        """Return the plan, with a finding's script in place of `stress`.

        The script is written into the folder. A plan with any other workload stays as it is.
        """
        scenario = self.plan.scenarios[0]
        if not scenario.runs_cases:
            return self.plan
        script = script_of(self.finding)
        path = folder / "finding.py"
        path.write_text(script, encoding="utf-8")
        gpus = 2 if "cuda:1" in script else scenario.gpus
        workload = Script(files={path.name: path})
        return self.plan_with(replace(scenario, check=False, workload=workload, gpus=gpus))

    @property
    def mode(self) -> Mode:
        return replace(Mode.parse(self.cell.setup.mode), seed=self.trial.seed)

    def say_differences(self, now: Setup) -> list[str]:
        """Say in what a setup differs from the trial's, and return the names of those things."""
        before = self.cell.setup
        if self.finding:  # whose case or script has a code and settings of its own
            now = replace(now, code=before.code, settings=before.settings)
        if "test" not in before.settings:  # one test stands for its suite
            settings = {key: value for key, value in now.settings.items() if key != "test"}
            now = replace(now, settings=settings)
        differences = before.differences(now)
        if differences:
            progress.say(f"not the same as in that trial: {', '.join(differences)}")
        return differences


def plan_for(setup: Setup, matrix: Path) -> Plan:
    """Return a plan whose one cell has this setup.

    Unless another is given, the matrix is the one that the trial named.
    """
    words = list(setup.asked_by)
    if words[:1] == ["-f"]:
        if matrix == DEFAULT_MATRIX:
            matrix = Path(words[1]).expanduser()
        words = words[2:]
    source = load_if_there(matrix)
    script = Path(words[0]).expanduser() if len(words) == 1 else None
    row = _driver_row(setup, source)
    unmasked_settings = unmasked.settings_of(setup)
    selection = Selection(
        only=[f"driver={row.label}"] if row.host else [],  # or this machine's GPU would run it
        scenarios=[] if script else [family_of(setup.scenario)],
        script=script,
        arguments=(unmasked_settings or setup.settings).get("args", ()),
    )
    with_one_row = replace(source, matrix=source.matrix.model_copy(update={"drivers": [row]}))
    plan = make_plan(with_one_row, selection, _stack_as_asked_for(setup, source))

    same_name = [scenario for scenario in plan.scenarios if scenario.name == setup.scenario]
    today = same_name[0] if same_name else plan.scenarios[0]
    restored = today.as_recorded(unmasked_settings or _with_todays_values(setup, today))
    return replace(plan, scenarios=[replace(restored, name=setup.scenario, expect=setup.expect)])


def _with_todays_values(setup: Setup, today: Scenario) -> dict[str, Any]:
    """Return the recorded settings, with what is masked in them taken from today's matrix."""
    masked_today = with_text_replaced(today.settings, mask_for(today.settings).text)
    settings = {
        key: today.settings[key] if key in masked_today and masked_today[key] == value else value
        for key, value in setup.settings.items()
    }
    env = dict(settings.get("env", {}))
    for name, value in env.items():
        if MASK in value:
            env[name] = today.env.get(name, os.environ.get(name, value))
    if env:
        settings["env"] = env
    still_masked = [key for key, value in settings.items() if MASK in str(value)]
    if still_masked:
        progress.say(
            f"that trial's `{'` and `'.join(still_masked)}` had a credential, which is not stored "
            f"and which the matrix does not give; {MASK} stands in for it"
        )
    return settings


def _driver_row(setup: Setup, source: MatrixFile) -> DriverRow:
    """Return the row under `drivers` that the trial ran on, made anew if the matrix lacks it."""
    in_matrix = next((row for row in source.matrix.drivers if row.label == setup.row), None)
    if not setup.simulated:
        return in_matrix or DriverRow.model_construct(driver=setup.driver_version or setup.driver)
    platform_in_matrix = in_matrix.platform if in_matrix else None
    return DriverRow(
        driver="simulated",
        name=setup.row,
        ipc=setup.settings.get("ipc", "working"),
        platform="wsl2" if setup.platform == "wsl2" else platform_in_matrix,
        host=in_matrix.host if in_matrix else None,
    )


def _stack_as_asked_for(setup: Setup, source: MatrixFile) -> Stack:
    """Return the stack as it was asked for, which is what names its lock."""
    locks = LockStore(source.folder / source.matrix.locks)
    stack = setup.stack
    in_matrix = [
        planned.wanted for planned in stacks.expand(source, locks) if not planned.skipped_because
    ]
    if stack.is_patched:
        for wanted in in_matrix:
            if _could_lock_to(wanted, stack) and wanted.sources:
                return wanted
        raise BadInput(f"{stack} was built from a source that {source.path} no longer names")
    spellings = [
        stack.with_(tensordict=tensordict, cuda=cuda)
        for tensordict in (None, stack.tensordict)
        for cuda in (stack.cuda, "pypi")
    ]
    for candidate in (setup.asked_as, *spellings, *in_matrix):
        if candidate and locks.settled(candidate) == stack:
            return candidate
    return stack


def _could_lock_to(wanted: Stack, locked: Stack) -> bool:
    """Whether the two agree on torch, on Python and on the packages outside the core axes."""
    if wanted.torch != locked.torch or wanted.python != locked.python:
        return False
    return all(
        name in wanted and will_satisfy(f"=={version}", wanted.packages[name])
        for name, version in locked.packages.items()
    )

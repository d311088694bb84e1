"""From an entry of the matrix to scenarios: one for each value of its lists."""

import fnmatch
import itertools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.load import DEFAULT_MATRIX, MatrixFile
from rlmatrix.matrix.model import ScenarioEntry, family_of
from rlmatrix.model import credentials
from rlmatrix.model.errors import BadInput
from rlmatrix.plan import requires, work_files
from rlmatrix.plan.workloads import (
    BuiltinWorkload,
    Command,
    Script,
    StressWorkload,
    Tests,
    Workload,
)
from rlmatrix.system.paths import source_folder
from rlmatrix.system.privacy import Mask

LIMITS = {"timeout": 600.0, "shm": 2**30, "memory": None, "descriptors": None}
_USUAL_TRIALS = 3  # of the user's own work


class _ListKey(NamedTuple):
    """Where an entry has a list, each value of which makes a scenario."""

    section: str  # `with` or `env`
    key: str


@dataclass(frozen=True)
class Scenario:
    """A workload with its limits and environment."""

    name: str
    workload: Workload
    asked_by: tuple[str, ...]  # the arguments of `run` that name it
    env: dict[str, str]
    requires: tuple[str, ...]
    gpus: int
    expect: str | None
    trials: int
    timeout: float
    shm: int
    memory: int | None
    descriptors: int | None
    artifacts: tuple[str, ...] = ()
    in_repo: ScenarioEntry | None = None  # whose paths are in each stack's torchrl source
    uses: str | None = None
    pass_env: tuple[str, ...] = ()  # names and patterns, never values
    check: bool = True  # whether to look at the collectors of a script or a command

    @property
    def settings(self) -> dict[str, Any]:
        """The settings as they are recorded, without those that are empty."""
        settings = dict(self.workload.settings)
        for name in (*LIMITS, "env", "gpus"):
            settings[name] = getattr(self, name)
        settings["requires"] = list(self.requires)
        settings["pass_env"] = list(self.pass_env)
        if not self.check:
            settings["check"] = False
        return {name: value for name, value in settings.items() if value or value == 0}

    @property
    def is_checked(self) -> bool:
        """Whether the harness looks at the collectors of the user's program."""
        return self.check and isinstance(self.workload, Script | Command)

    def unchecked(self) -> "Scenario":
        """Return the scenario without the checks of its collectors."""
        return replace(self, check=False) if self.is_checked else self

    def passed_variables(self) -> dict[str, str]:
        """Return the variables of this process that `pass_env` names. Those of `env` win."""
        return {
            name: value
            for name, value in os.environ.items()
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in self.pass_env)
            and name not in self.env
            and not name.startswith("RLMATRIX_")
        }

    def passed_secrets(self) -> list[str]:
        """Return the passed values, but for short words that only a pattern such as AWS_* took."""
        return [
            value
            for name, value in self.passed_variables().items()
            if name in self.pass_env
            or credentials.is_credential(name, value)
            or not re.fullmatch(r"[a-z]{0,7}", value)
        ]

    @property
    def runs_cases(self) -> bool:
        return self.workload.runs_cases

    @property
    def is_search(self) -> bool:
        """Whether it is `stress`, going through its sequence of cases."""
        return self.runs_cases and not self.workload.settings["case"]

    def with_case(self, words: str, *, fresh: bool = False) -> "Scenario":
        """Return a `stress` scenario that runs only this case, in a cell of its own."""
        workload = self.workload.with_settings({"case": words, "fresh": fresh})
        return replace(self, name=f"{family_of(self.name)}[case={words}]", workload=workload)

    @property
    def is_whole_suite(self) -> bool:
        return isinstance(self.workload, Tests) and not self.workload.only

    def with_test(self, test: str) -> "Scenario":
        """Return a scenario that runs only this test of the suite, in a cell of its own."""
        workload = self.workload.with_settings({"test": test})
        return replace(self, name=f"{self.name}[test={test}]", workload=workload)

    def as_recorded(self, settings: dict[str, Any]) -> "Scenario":
        """Return the scenario with these recorded settings. Only its files stay as they are now."""
        limits: dict[str, Any] = {
            name: settings.get(name, default) for name, default in LIMITS.items()
        }
        return replace(
            self,
            workload=self.workload.with_settings({"args": [], **settings}),
            env=settings.get("env", {}),
            requires=tuple(settings.get("requires", ())),
            gpus=settings.get("gpus", 1),
            pass_env=tuple(settings.get("pass_env", ())),
            check=settings.get("check", True),
            **limits,
        )


def count(source: MatrixFile, name: str) -> int:
    """Return how many scenarios an entry of the matrix makes, without making them."""
    lists = _lists(source, _entry(source, name))
    return math.prod(len(values) for values in lists.values())


def from_matrix(source: MatrixFile, name: str) -> list[Scenario]:
    """Return the scenarios of an entry of the matrix, or of a built-in one that it leaves out."""
    entry = _entry(source, name)
    users_workload = None if entry.is_builtin else _users_workload(source, name, entry)
    return _variants(source, name, entry, users_workload)


def from_script(source: MatrixFile, script: Path, arguments: Sequence[str]) -> list[Scenario]:
    """Return the scenarios of a script on the command line. Lists in `defaults` make several."""
    if not script.is_file():
        raise BadInput(f"{script}: no such script")
    try:
        packed = work_files.of_script(script, [*arguments])
    except work_files.Problem as error:
        raise BadInput(f"{script}: {error}") from None
    entry = ScenarioEntry(script=str(script))
    workload = Script(args=tuple(arguments)).with_files(packed)
    asked_by = (*_matrix_option(source), os.path.relpath(script))
    variants = _variants(source, name_for(script, source), entry, workload)
    return [replace(scenario, asked_by=asked_by) for scenario in variants]


def name_for(script: Path, source: MatrixFile) -> str:
    """Return the scenario's name for a script on the command line, which no other work has."""
    name = re.sub(r"[^\w.-]+", "-", script.stem, flags=re.ASCII).strip("-._")[:57] or "script"
    entry = source.matrix.scenarios.get(name)
    is_that_entry = (
        entry
        and entry.script
        and script.resolve() == (source_folder(entry.script, source.folder).resolve())
    )
    is_taken = name in BUILTINS or (entry and not is_that_entry)
    return f"{name}-script" if is_taken else name


def _entry(source: MatrixFile, name: str) -> ScenarioEntry:
    return source.matrix.scenarios.get(name, ScenarioEntry())


def _matrix_option(source: MatrixFile) -> tuple[str, ...]:
    """Return the arguments that name the matrix, which are none for the default one."""
    path = os.path.relpath(source.path)
    return () if Path(path) == DEFAULT_MATRIX else ("-f", path)


def _sections(source: MatrixFile, entry: ScenarioEntry) -> dict[str, dict[str, Any]]:
    """Return a copy of the two sections of an entry that can have lists."""
    return {"with": dict(entry.settings), "env": {**source.matrix.defaults.env, **entry.env}}


def _lists(source: MatrixFile, entry: ScenarioEntry) -> dict[_ListKey, list[str]]:
    """Return the distinct values of each of an entry's lists."""
    lists = {}
    for section, given in _sections(source, entry).items():
        for key, values in given.items():
            if isinstance(values, list):
                lists[_ListKey(section, key)] = list(dict.fromkeys(values))
    return lists


def _variants(
    source: MatrixFile, family: str, entry: ScenarioEntry, users_workload: Workload | None
) -> list[Scenario]:
    """Return a scenario for each combination of the values of an entry's lists."""
    lists = _lists(source, entry)
    shared_fields = _shared_fields(source, family, entry)
    variants = []
    for combination in itertools.product(*lists.values()):
        sections = _sections(source, entry)
        labels = []
        for where, value in zip(lists, combination, strict=True):
            sections[where.section][where.key] = value
            labels.append(f"{where.key}={_in_a_name(where.key, value, lists[where])}")
        name = f"{family}[{','.join(labels)}]" if labels else family
        if users_workload:
            workload = users_workload
            expect = entry.expect
        else:
            workload = _builtin_workload(source, family, entry, sections["with"])
            expect = entry.expect or _preset_failure(family, entry, sections["with"])
        scenario = Scenario(
            name=name,
            workload=workload,
            asked_by=(*_matrix_option(source), "--scenario", name),
            env=sections["env"],
            expect=expect,
            **shared_fields,
        )
        variants.append(scenario)
    return variants


def _shared_fields(source: MatrixFile, family: str, entry: ScenarioEntry) -> dict[str, Any]:
    """Return the fields of `Scenario` that are the same for all of an entry's scenarios."""
    defaults = source.matrix.defaults
    requirements = list(entry.requires)
    if entry.pytest:
        requirements.append("pytest")
    limits = {
        name: getattr(entry, name) or getattr(defaults, name) or usual
        for name, usual in LIMITS.items()
    }
    return {
        **limits,
        "trials": entry.trials or defaults.trials or _usual_trials(family, entry),
        "requires": requires.expanded(source, family, requirements),
        "gpus": entry.gpus,
        "artifacts": tuple(entry.artifacts),
        "in_repo": entry if entry.repo else None,
        "uses": entry.use,
        "check": entry.check,
        "pass_env": tuple(dict.fromkeys([*defaults.pass_env, *entry.pass_env])),
    }


def _usual_trials(family: str, entry: ScenarioEntry) -> int:
    if entry.settings.get("case"):
        return 1
    if entry.is_builtin:
        return BUILTINS[entry.use or family].trials
    return _USUAL_TRIALS


def _in_a_name(key: str, value: Any, listed: list[str]) -> str:
    """Return a list's value as a scenario's name shows it. A credential is only numbered."""
    text = str(value)
    if credentials.in_variables({key: text}):
        return f"{credentials.MASK}{listed.index(value) + 1}"
    return Mask().paths_in(text)


def _users_workload(source: MatrixFile, name: str, entry: ScenarioEntry) -> Workload:
    """Return the workload of an entry that has a `command`, `pytest` or a `script`."""
    workload: Workload
    if entry.command:
        workload = Command(words=tuple(entry.command))
    elif entry.pytest:
        workload = Tests(words=tuple(entry.pytest))
    else:
        workload = Script(args=tuple(entry.args))
    if entry.repo:  # each stack has its own files
        if "://" not in entry.repo and not source_folder(entry.repo, source.folder).is_dir():
            raise source.problem(f"no such folder: {entry.repo}", "scenarios", name, "repo")
        return workload
    return _with_its_files(workload, source, name, entry)


def _with_its_files(
    workload: Workload, source: MatrixFile, name: str, entry: ScenarioEntry
) -> Workload:
    try:
        return workload.with_files(work_files.of_entry(entry, source.folder, source))
    except work_files.Problem as error:
        raise source.problem(str(error), "scenarios", name, *error.where) from None


def _builtin_workload(
    source: MatrixFile, family: str, entry: ScenarioEntry, settings: dict[str, Any]
) -> Workload:
    """Return a built-in workload with these settings, and with the files of a user's env."""
    builtin = BUILTINS[entry.use or family]
    kind = StressWorkload if builtin.module == "stress" else BuiltinWorkload
    workload = kind(builtin=builtin, given=settings)
    if "env" in entry.settings:
        return _with_its_files(workload, source, family, entry)
    return workload


def _preset_failure(family: str, entry: ScenarioEntry, settings: dict[str, Any]) -> str | None:
    """Return the failure that a built-in scenario expects, unless its cause has been changed."""
    builtin = BUILTINS[entry.use or family]
    is_as_preset = all(settings.get(key, value) == value for key, value in builtin.preset.items())
    return builtin.expect if is_as_preset else None

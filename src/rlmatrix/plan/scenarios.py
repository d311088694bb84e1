"""From an entry of the matrix to scenarios: one for each value of its lists."""

import fnmatch
import itertools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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


@dataclass(frozen=True)
class Scenario:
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
        """As they are recorded."""
        own = {name: getattr(self, name) for name in (*LIMITS, "env", "gpus")}
        every = {**self.workload.settings, **own, "requires": [*self.requires]}
        every["pass_env"] = [*self.pass_env]
        if not self.check:
            every["check"] = False
        return {name: value for name, value in every.items() if value or value == 0}

    @property
    def is_checked(self) -> bool:
        return self.check and isinstance(self.workload, Script | Command)

    def unchecked(self) -> "Scenario":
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
    def is_stress(self) -> bool:
        return self.workload.runs_cases

    @property
    def is_search(self) -> bool:
        """`stress`, going through its sequence of cases."""
        return self.is_stress and not self.workload.settings["case"]

    def with_case(self, words: str, fresh: bool = False) -> "Scenario":
        """`stress`, running only this case, in a cell of its own."""
        workload = self.workload.with_settings({"case": words, "fresh": fresh})
        return replace(self, name=f"{family_of(self.name)}[case={words}]", workload=workload)

    @property
    def is_whole_suite(self) -> bool:
        return isinstance(self.workload, Tests) and not self.workload.only

    def with_test(self, test: str) -> "Scenario":
        """A suite, running only this test, in a cell of its own."""
        workload = self.workload.with_settings({"test": test})
        return replace(self, name=f"{self.name}[test={test}]", workload=workload)

    def as_recorded(self, settings: dict[str, Any]) -> "Scenario":
        """The reverse of `settings`: only the files stay as they are now."""
        limits: dict[str, Any] = {name: settings.get(name, each) for name, each in LIMITS.items()}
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
    return math.prod(map(len, _lists(source, _entry(source, name)).values()))


def from_matrix(source: MatrixFile, name: str) -> list[Scenario]:
    entry = _entry(source, name)
    return _variants(
        source, name, entry, None if entry.is_builtin else _own_workload(source, name, entry)
    )


def from_script(source: MatrixFile, script: Path, arguments: Sequence[str]) -> list[Scenario]:
    if not script.is_file():
        raise BadInput(f"{script}: no such script")
    try:
        packed = work_files.of_script(script, [*arguments])
    except work_files.Problem as error:
        raise BadInput(f"{script}: {error}") from None
    entry, own = ScenarioEntry(script=str(script)), Script(args=(*arguments,)).with_files(packed)
    asked_by = (*_naming(source), os.path.relpath(script))
    made = _variants(source, name_for(script, source), entry, own)
    return [replace(each, asked_by=asked_by) for each in made]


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


def _naming(source: MatrixFile) -> tuple[str, ...]:
    path = os.path.relpath(source.path)
    return () if Path(path) == DEFAULT_MATRIX else ("-f", path)


def _lists(source: MatrixFile, entry: ScenarioEntry) -> dict[tuple[str, str], list[str]]:
    sections = {"with": entry.settings, "env": {**source.matrix.defaults.env, **entry.env}}
    return {
        (section, key): list(dict.fromkeys(values))
        for section, given in sections.items()
        for key, values in given.items()
        if isinstance(values, list)
    }


def _variants(
    source: MatrixFile, family: str, entry: ScenarioEntry, own: Workload | None
) -> list[Scenario]:
    defaults, lists, made = source.matrix.defaults, _lists(source, entry), []
    builtin = None if own else BUILTINS[entry.use or family]
    needs = requires.expanded(source, family, [*entry.requires, *["pytest"] * bool(entry.pytest)])
    trials = 1 if entry.settings.get("case") else builtin.trials if builtin else 3
    limits: dict[str, Any] = {
        key: getattr(entry, key) or getattr(defaults, key) or value
        for key, value in {**LIMITS, "trials": trials}.items()
    }
    limits |= {"artifacts": (*entry.artifacts,), "in_repo": entry.repo and entry}
    limits |= {"uses": entry.use, "check": entry.check}
    limits["pass_env"] = tuple(dict.fromkeys([*defaults.pass_env, *entry.pass_env]))
    for values in itertools.product(*lists.values()):
        given: dict[str, Any] = {"with": {**entry.settings}, "env": {**defaults.env, **entry.env}}
        for (section, key), value in zip(lists, values, strict=True):
            given[section][key] = value
        chosen = ",".join(
            f"{key}={_in_a_name(key, value, lists[section, key])}"
            for (section, key), value in zip(lists, values, strict=True)
        )
        name = f"{family}[{chosen}]" if chosen else family
        workload, expect = (own, entry.expect) if own else _builtin(family, entry, given["with"])
        if not own and "env" in entry.settings:
            workload = _with_its_files(workload, source, family, entry)
        asked_by, env = (*_naming(source), "--scenario", name), given["env"]
        made.append(Scenario(name, workload, asked_by, env, needs, entry.gpus, expect, **limits))
    return made


def _in_a_name(key: str, value: Any, listed: list[str]) -> str:
    """Return a list's value as a scenario's name shows it. A credential is only numbered."""
    text = str(value)
    if credentials.in_variables({key: text}):
        return f"{credentials.MASK}{listed.index(value) + 1}"
    return Mask().paths_in(text)


def _own_workload(source: MatrixFile, name: str, entry: ScenarioEntry) -> Workload:
    workload: Workload = Script(args=tuple(entry.args))
    if entry.command or entry.pytest:
        workload = (Command if entry.command else Tests)(words=(*entry.command, *entry.pytest))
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


def _builtin(
    name: str, entry: ScenarioEntry, settings: dict[str, Any]
) -> tuple[Workload, str | None]:
    """With the failure that is expected of it."""
    builtin = BUILTINS[entry.use or name]
    # A preset's expectation does not survive a change to what causes it.
    is_as_preset = all(settings.get(key, each) == each for key, each in builtin.preset.items())
    expect = entry.expect or (builtin.expect if is_as_preset else None)
    kind = StressWorkload if builtin.module == "stress" else BuiltinWorkload
    return kind(builtin=builtin, given=settings), expect

"""The keys of matrix.yaml. docs/matrix.md describes each."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator, model_validator

from rlmatrix.matrix import requirements
from rlmatrix.matrix import values as v
from rlmatrix.matrix.axes import Axes, Filter, Included, StackFilter
from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.section import Section, problem
from rlmatrix.model.errors import nearest
from rlmatrix.model.verdict import FAILURES

DEFAULT_BASE = "debian:bookworm-slim"


class DriverRow(Section):
    driver: v.Driver
    name: v.Name | None = None
    runner: v.Name | None = None
    host: v.Host | None = None
    ipc: Annotated[str, v.one_of("working", "refused", "zeros")] = "working"
    platform: Annotated[str, v.one_of("linux", "wsl2")] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_version(cls, given: Any) -> Any:
        return {"driver": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _fits_its_kind(self) -> "DriverRow":
        if self.ipc != "working" and not self.simulated:
            raise problem("only a simulated driver's `ipc` can be chosen", "ipc")
        if self.platform and not self.simulated:
            raise problem("only a simulated driver's `platform` can be chosen", "platform")
        if self.name == "simulated" and not self.simulated:
            raise problem("a real driver cannot be named `simulated`", "name")
        return self

    @property
    def simulated(self) -> bool:
        return self.driver == "simulated"

    @property
    def label(self) -> str:
        """The row's name, or else one that is made of its settings."""
        words = [self.driver]
        if self.platform == "wsl2":
            words.append(self.platform)
        if self.ipc != "working":
            words.append(f"ipc-{self.ipc}")
        return self.name or "-".join(words)


class Limits(Section):
    trials: v.Trials | None = None
    timeout: v.Seconds | None = None
    memory: v.Size | None = None
    shm: v.Size | None = None
    descriptors: Annotated[int, Field(ge=32, le=2**30)] | None = None
    env: dict[v.Variable, v.TextOrTexts] = {}
    pass_env: v.PassedVariables = []


class ScenarioEntry(Limits):
    use: Annotated[str, v.one_of(*BUILTINS)] | None = None
    settings: dict[str, Any] = Field({}, alias="with")
    script: v.Text | None = None
    args: v.Many[v.Text] = []
    files: v.Many[v.Text] = []
    command: v.Words = []
    pytest: v.Words = []
    repo: Annotated[str, AfterValidator(v.repository)] | None = None
    requires: v.Many[Annotated[str, AfterValidator(requirements.checked)]] = []
    artifacts: v.Many[v.Inside] = []
    check: bool = True
    gpus: int = Field(1, ge=1, le=8)
    expect: Annotated[str, v.one_of(*FAILURES)] | None = None

    @property
    def is_builtin(self) -> bool:
        return not (self.script or self.command or self.pytest)

    @field_validator("requires", mode="before")
    @classmethod
    def _options_with_their_values(cls, given: Any) -> Any:
        """Join an option with its value: `[-r, FILE]` is how a command's words would be listed."""
        joined: list[Any] = []
        for item in v.as_list(given):
            follows_an_option = bool(joined) and joined[-1] in ("-r", "-e")
            if follows_an_option and isinstance(item, str):
                joined[-1] += f" {item}"
            else:
                joined.append(item)
        return joined

    @model_validator(mode="after")
    def _one_workload(self) -> "ScenarioEntry":
        self._refuse_a_second_workload()
        self._refuse_keys_of_other_workloads()
        self._refuse_a_mistyped_program()
        return self

    def _refuse_a_second_workload(self) -> None:
        kinds = [key for key in ("script", "command", "pytest") if getattr(self, key)]
        if len(kinds) > 1:
            raise problem(f"give only one of `{'` and `'.join(kinds)}`", kinds[1])
        if kinds and (self.use or self.settings):
            kind = kinds[0]
            raise problem(f"`use` and `with` are for built-in scenarios, not a {kind}", kind)

    def _refuse_keys_of_other_workloads(self) -> None:
        if not self.check and not (self.script or self.command):
            raise problem("`check` is for a `script` or a `command`", "check")
        if self.args and not self.script:
            raise problem("`args` need a `script`", "args")
        has_stray_files = self.files and "env" not in self.settings
        if self.is_builtin and (has_stray_files or self.repo or self.artifacts):
            raise problem("`files`, `repo` and `artifacts` need a `script`, `command` or `pytest`")

    def _refuse_a_mistyped_program(self) -> None:
        if self.command:
            program = self.command[0]
            if not program or re.match(r"\w+=|[^/]* ", program):
                hint = "variables go under `env`, and each word is an item of its own"
                raise problem(f"{program[:80]!r} is no program; {hint}", "command")
        if self.pytest and self.pytest[0] == "pytest":
            raise problem("give only pytest's arguments, without the word `pytest`", "pytest")


def family_of(scenario: str) -> str:
    """Return a scenario's name in the matrix, without the values of its lists."""
    return scenario.partition("[")[0]


class Profile(Section):
    only: v.Many[Filter] = []
    scenarios: v.Many[v.ScenarioName] = []
    trials: v.Trials | None = None
    budget: v.Seconds | None = None


class Mirrors(Section):
    torch: v.Url = "https://download.pytorch.org/whl"
    debian: v.Url = "https://deb.debian.org/debian"
    conda: v.Url = "https://conda.anaconda.org/conda-forge"


class Cluster(Section):
    registry: v.Repository | None = None
    pull_secret: v.Name | None = None
    runtime_class: v.Name | None = None
    max_jobs: int = Field(4, ge=1, le=256)
    wait: v.Seconds = 600


class Matrix(Section):
    axes: Axes | None = None
    include: v.Many[Included] = []
    exclude: v.Many[StackFilter] = []
    drivers: v.Many[DriverRow] = []
    scenarios: dict[v.Name, ScenarioEntry] = Field(
        {name: ScenarioEntry() for name, builtin in BUILTINS.items() if builtin.is_default},
        min_length=1,
    )
    profiles: dict[v.Name, Profile] = {}
    defaults: Limits = Limits()
    mirrors: Mirrors = Mirrors()
    kubernetes: Cluster = Cluster()
    base_image: Annotated[str, v.matching(r"[a-z0-9][\w./:@-]{0,254}", "an image's name")] = (
        DEFAULT_BASE
    )
    locks: v.Text = "locks"

    @property
    def groups(self) -> list[Axes]:
        """`axes` and each entry of `include`. A group gives every combination of its values."""
        return [self.axes, *self.include] if self.axes else [*self.include]

    @property
    def packages(self) -> list[str]:
        """The packages that any group makes an axis."""
        return sorted({name for group in self.groups for name in group.packages})

    @field_validator("scenarios", mode="before")
    @classmethod
    def _bare_names(cls, given: Any) -> Any:
        """Take a name, or a list of names, as entries without keys."""
        if isinstance(given, str):
            return {given: None}
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            return dict.fromkeys(given)
        return given

    @model_validator(mode="after")
    def _names_agree(self) -> "Matrix":
        if not self.axes and not self.include:
            raise problem("there are no stacks: give `axes` or `include`")
        self._refuse_repeated_drivers()
        self._refuse_unknown_builtins()
        self._refuse_unknown_scenarios_in_profiles()
        return self

    def _refuse_repeated_drivers(self) -> None:
        labels = set()
        for index, row in enumerate(self.drivers):
            if row.label in labels:
                cause = f"a second row called {row.label!r}; give it a `name` of its own"
                raise problem(cause, "drivers", index)
            labels.add(row.label)

    def _refuse_unknown_builtins(self) -> None:
        for name, entry in self.scenarios.items():
            if entry.is_builtin and not entry.use and name not in BUILTINS:
                cause = (
                    f"{name!r} has no `script`, `command`, `pytest` or `use`, and is not built in"
                )
                raise problem(f"{cause}; {nearest(name, BUILTINS)}", "scenarios", name)

    def _refuse_unknown_scenarios_in_profiles(self) -> None:
        for name, profile in self.profiles.items():
            for index, scenario in enumerate(map(family_of, profile.scenarios)):
                if scenario not in self.scenarios and scenario not in BUILTINS:
                    hint = nearest(scenario, [*self.scenarios, *BUILTINS])
                    cause = f"unknown scenario {scenario!r}; {hint}"
                    raise problem(cause, "profiles", name, "scenarios", index)

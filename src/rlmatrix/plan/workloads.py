"""The kinds of workload."""

import functools
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from rlmatrix.matrix.builtins import Builtin, Settings, Stress
from rlmatrix.model.credentials import in_text
from rlmatrix.model.digest import digest
from rlmatrix.model.request import Request, Suite
from rlmatrix.model.stack import Stack
from rlmatrix.plan.work_files import WorkFiles
from rlmatrix.system import files, harness

_LONGEST_SUITE = 24 * 3600  # seconds
_LARGEST_SEARCHED = 2**16  # bytes of a file that is searched for credentials


class Simulator(NamedTuple):
    """Which simulated GPU a trial runs on."""

    digest: str
    revision: int


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    """What a trial runs, and the files that it needs."""

    # By the names that they have in the trial's working folder.
    files: Mapping[str, Path] = field(default_factory=dict)
    # Of those names, the ones that only an import asks for, each with its module.
    modules: Mapping[str, str] = field(default_factory=dict)

    @property
    @abstractmethod
    def arguments(self) -> list[str]:
        """The arguments to Python, unless `shaping` names another program."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The recorded settings. Trials pool only while they and the code stay the same."""

    @abstractmethod
    def with_settings(self, settings: Mapping[str, Any]) -> "Workload":
        """Return the workload with those of these settings that it has."""

    @functools.cached_property
    def code_digest(self) -> str:
        return files.digest_of_files(self.files.items())

    @functools.cached_property
    def credentials(self) -> set[str]:
        """The credentials in its small text files, which a trial could therefore quote."""
        values = set()
        for path in self.files.values():
            if path.stat().st_size > _LARGEST_SEARCHED:
                continue
            data = path.read_bytes()
            if b"\0" not in data:
                values |= in_text(data.decode(errors="replace"), is_code=path.suffix == ".py")
        return {value for value in values if len(value) >= 8 and not value.isalpha()}

    def code_with(self, simulator: Simulator | None, *more: str) -> str:
        """Return what a setup records of all the code that its trials run."""
        return digest(self.code_digest, simulator.digest if simulator else False, *more)

    @property
    def runs_cases(self) -> bool:
        """Whether its trials are cases, of which one container runs many."""
        return False

    @property
    def env(self) -> dict[str, str]:
        return {}

    @property
    def processes(self) -> int:
        return 2  # a guess, for scheduling only

    @property
    def useful_gpus(self) -> int:
        """How many cards it uses where the host has them."""
        return 1

    def shaping(self, usual: Request) -> Request:
        """Return the request with what this kind of workload needs of a trial."""
        return usual

    def with_files(self, packed: WorkFiles) -> "Workload":
        return replace(self, files=packed.files, modules=packed.modules)

    def files_not_hiding(self, packages: Iterable[str]) -> dict[str, Path]:
        """Return its files, less imported modules that would hide one of these installed files."""
        installed = {name.partition("/")[0] for name in packages}
        return {
            name: path
            for name, path in self.files.items()
            if self.modules.get(name) not in installed
        }

    def fitted_to(self, stack: Stack, *, simulated: bool) -> "Workload":
        """Return the workload with the defaults that suit this stack and this kind of GPU."""
        return self

    def obstacle(self, *, is_on_windows: bool) -> str | None:
        """Return why it cannot run on the stack and GPU that it is fitted to, or None."""
        return None

    def copied_to(self, folder: Path) -> "Workload":
        """Return the workload with copies of its files, so that a later edit reaches no trial."""
        for name, path in self.files.items():
            copy = folder / name
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)
        return replace(self, files={name: folder / name for name in self.files})


@dataclass(frozen=True, kw_only=True)
class Script(Workload):
    """A Python script, which is the first of its files."""

    args: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[str]:
        script = next(iter(self.files))
        return [f"./{script}", *self.args]

    @property
    def settings(self) -> dict[str, Any]:
        return {"args": [*self.args]}

    def with_settings(self, settings: Mapping[str, Any]) -> "Script":
        return replace(self, args=tuple(settings.get("args", self.args)))


@dataclass(frozen=True, kw_only=True)
class Command(Workload):
    """Any program with its arguments."""

    words: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[str]:
        return [*self.words[1:]]

    @property
    def settings(self) -> dict[str, Any]:
        return {"command": [*self.words]}

    def with_settings(self, settings: Mapping[str, Any]) -> "Command":
        return replace(self, words=tuple(settings.get("command", self.words)))

    def with_files(self, packed: WorkFiles) -> Workload:
        return super().with_files(packed).with_settings({"command": packed.words})

    def shaping(self, usual: Request) -> Request:
        return replace(usual, program=self.words[0])


@dataclass(frozen=True, kw_only=True)
class Tests(Workload):
    """A pytest suite, or one test of it."""

    words: tuple[str, ...] = ()  # pytest's
    only: str | None = None  # a test's id

    @property
    def arguments(self) -> list[str]:
        return ["-m", "pytest", "-p", "rlmatrix_harness.suite", *self.words]

    @property
    def settings(self) -> dict[str, Any]:
        return {"pytest": [*self.words], "test": self.only}

    def with_settings(self, settings: Mapping[str, Any]) -> "Tests":
        words = tuple(settings.get("pytest", self.words))
        return replace(self, words=words, only=settings.get("test", self.only))

    def with_files(self, packed: WorkFiles) -> Workload:
        return super().with_files(packed).with_settings({"pytest": packed.words})

    def shaping(self, usual: Request) -> Request:
        # The scenario's timeout is for each test.
        suite_timeout = max(_LONGEST_SUITE, usual.timeout)
        return replace(usual, suite=Suite(usual.timeout, self.only), timeout=suite_timeout)


@dataclass(frozen=True, kw_only=True)
class BuiltinWorkload(Workload):
    """One of the harness's scenarios, with the settings that the matrix gives it."""

    builtin: Builtin
    given: Mapping[str, Any]
    simulated: bool = False
    has_cuda: bool = True

    @functools.cached_property
    def _checked(self) -> Settings | Stress:
        return self.builtin.settings(
            dict(self.given), simulated=self.simulated, has_cuda=self.has_cuda
        )

    @property
    def arguments(self) -> list[str]:
        return ["-m", "rlmatrix_harness.scenarios", self.builtin.module, json.dumps(self.settings)]

    @property
    def settings(self) -> dict[str, Any]:
        return self._checked.model_dump()

    def with_settings(self, settings: Mapping[str, Any]) -> "BuiltinWorkload":
        known = {name: value for name, value in settings.items() if name in self.settings}
        return replace(self, given={**self.given, **known})

    @functools.cached_property
    def code_digest(self) -> str:
        modules = (self.builtin.module, *self.builtin.builds_on, "common", "compat")
        names = [f"scenarios/{name}" for name in modules]
        if "room" in self.settings:
            names.append("ballast")
        return harness.digest_of(*names)

    @property
    def env(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ""} if self.settings.get("hide_gpu") else {}

    @property
    def processes(self) -> int:
        return self._checked.processes

    def shaping(self, usual: Request) -> Request:
        return replace(usual, timeout=usual.timeout + self.settings.get("duration", 0))

    def fitted_to(self, stack: Stack, *, simulated: bool) -> "BuiltinWorkload":
        return replace(self, simulated=simulated, has_cuda=stack.has_cuda)

    def obstacle(self, *, is_on_windows: bool) -> str | None:
        if not self.has_cuda and self.builtin.on_cpu is None:
            return "needs a torch with CUDA"
        fills_the_gpu = self.settings.get("room") and not self.settings["hide_gpu"]
        if fills_the_gpu and is_on_windows and not self.simulated:
            return "on WSL2 a full GPU spills into host memory, so it needs `with: {room: 0}`"
        return None


@dataclass(frozen=True, kw_only=True)
class StressWorkload(BuiltinWorkload):
    """`stress`, whose trials are cases, of which one container runs many."""

    job: Mapping[str, Any] = field(default_factory=dict)

    def with_settings(self, settings: Mapping[str, Any]) -> BuiltinWorkload:
        # A matrix calls `users_env` just `env`, which a recorded scenario has for its variables.
        given = dict(self.given)
        if "users_env" in settings:
            given["env"] = settings["users_env"]
        others = {name: value for name, value in settings.items() if name != "users_env"}
        return BuiltinWorkload.with_settings(replace(self, given=given), others)

    @property
    def arguments(self) -> list[str]:
        return ["-m", "rlmatrix_harness.stress", json.dumps({**self.settings, **self.job})]

    @functools.cached_property
    def code_digest(self) -> str:
        """The revision of the checks, and a digest of the user's env if there is one.

        Each case also has a digest of its program, so an edit spares the other cases.
        """
        checks = f"checks {harness.revision_of_checks()}"
        if not self.files:
            return checks
        return f"{checks}, env {files.digest_of_files(self.files.items())}"

    def code_with(self, simulator: Simulator | None, *more: str) -> str:
        revisions = [self.code_digest]
        if simulator:
            revisions.append(f"simulator {simulator.revision}")
        return ", ".join([*revisions, *more])

    @property
    def useful_gpus(self) -> int:
        return 2

    @property
    def runs_cases(self) -> bool:
        return True

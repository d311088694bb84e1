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

_LONGEST_SUITE = 24 * 3600
_LARGEST_SEARCHED = 2**16


class Simulator(NamedTuple):
    """Which simulated GPU a trial runs on."""

    digest: str
    revision: int


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    # By the names that they have in the trial's working folder.
    files: Mapping[str, Path] = field(default_factory=dict)
    # Of those names, the ones that only an import asks for, each with its module.
    modules: Mapping[str, str] = field(default_factory=dict)

    @property
    @abstractmethod
    def arguments(self) -> list[str]:
        """To Python, unless `shaping` names another program."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """As they are recorded. Trials pool only while these and the code stay the same."""

    @abstractmethod
    def with_settings(self, settings: Mapping[str, Any]) -> "Workload":
        """With those of the settings that it has."""

    @functools.cached_property
    def code_digest(self) -> str:
        return files.digest_of_files(self.files.items())

    @functools.cached_property
    def credentials(self) -> set[str]:
        """Those that are written in its small files, and that a trial could therefore quote."""
        found = set()
        for path in self.files.values():
            if path.stat().st_size <= _LARGEST_SEARCHED and b"\0" not in (
                data := path.read_bytes()
            ):
                found |= in_text(data.decode(errors="replace"), is_code=path.suffix == ".py")
        return {value for value in found if len(value) >= 8 and not value.isalpha()}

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
        """With what this kind needs of a trial."""
        return usual

    def with_files(self, packed: WorkFiles) -> "Workload":
        return replace(self, files=packed.files, modules=packed.modules)

    def files_beside(self, packages: Iterable[str]) -> dict[str, Path]:
        """Without the sources of these installed files, which would take their place."""
        installed = {name.partition("/")[0] for name in packages}
        return {k: v for k, v in self.files.items() if self.modules.get(k) not in installed}

    def fitted_to(self, stack: Stack, simulated: bool) -> "Workload":
        """With the defaults that suit this stack and this kind of GPU."""
        return self

    def obstacle(self, is_on_windows: bool) -> str | None:
        """Why it cannot run where it is fitted to."""
        return None

    def copied_to(self, folder: Path) -> "Workload":
        """With its files as they are now, so that an edit during the run reaches no trial."""
        for name, path in self.files.items():
            if not (folder / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, folder / name)
        return replace(self, files={name: folder / name for name in self.files})


@dataclass(frozen=True, kw_only=True)
class Script(Workload):
    """The first of its files."""

    args: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[str]:
        return [f"./{next(iter(self.files))}", *self.args]

    @property
    def settings(self) -> dict[str, Any]:
        return {"args": [*self.args]}

    def with_settings(self, settings: Mapping[str, Any]) -> "Script":
        return replace(self, args=tuple(settings.get("args", self.args)))


@dataclass(frozen=True, kw_only=True)
class Command(Workload):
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
        whole = max(_LONGEST_SUITE, usual.timeout)
        return replace(usual, suite=Suite(usual.timeout, self.only), timeout=whole)


@dataclass(frozen=True, kw_only=True)
class BuiltinWorkload(Workload):
    builtin: Builtin
    given: Mapping[str, Any]
    simulated: bool = False
    has_cuda: bool = True

    @functools.cached_property
    def _checked(self) -> Settings | Stress:
        return self.builtin.settings({**self.given}, self.simulated, self.has_cuda)

    @property
    def arguments(self) -> list[str]:
        return ["-m", "rlmatrix_harness.scenarios", self.builtin.module, json.dumps(self.settings)]

    @property
    def settings(self) -> dict[str, Any]:
        return self._checked.model_dump()

    def with_settings(self, settings: Mapping[str, Any]) -> "BuiltinWorkload":
        own = {name: each for name, each in settings.items() if name in self.settings}
        return replace(self, given={**self.given, **own})

    @functools.cached_property
    def code_digest(self) -> str:
        modules = (self.builtin.module, *self.builtin.builds_on, "common", "compat")
        names = [f"scenarios/{name}" for name in modules]
        return harness.digest_of(*names, *(["ballast"] if "room" in self.settings else []))

    @property
    def env(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ""} if self.settings.get("hide_gpu") else {}

    @property
    def processes(self) -> int:
        return self._checked.processes

    def shaping(self, usual: Request) -> Request:
        return replace(usual, timeout=usual.timeout + self.settings.get("duration", 0))

    def fitted_to(self, stack: Stack, simulated: bool) -> "BuiltinWorkload":
        return replace(self, simulated=simulated, has_cuda=stack.has_cuda)

    def obstacle(self, is_on_windows: bool) -> str | None:
        if not self.has_cuda and self.builtin.on_cpu is None:
            return "needs a torch with CUDA"
        fills_the_gpu = self.settings.get("room") and not self.settings["hide_gpu"]
        if fills_the_gpu and is_on_windows and not self.simulated:
            return "on WSL2 a full GPU spills into host memory, so it needs `with: {room: 0}`"
        return None


@dataclass(frozen=True, kw_only=True)
class StressWorkload(BuiltinWorkload):
    """Its trials are cases, of which one container runs many."""

    job: Mapping[str, Any] = field(default_factory=dict)

    def with_settings(self, settings: Mapping[str, Any]) -> BuiltinWorkload:
        # In a matrix it is `env`, which a recorded scenario has for its variables.
        others = {name: value for name, value in settings.items() if name != "users_env"}
        users_env = {"env": settings["users_env"]} if "users_env" in settings else {}
        return BuiltinWorkload.with_settings(
            replace(self, given={**self.given, **users_env}), others
        )

    @property
    def arguments(self) -> list[str]:
        return ["-m", "rlmatrix_harness.stress", json.dumps({**self.settings, **self.job})]

    @functools.cached_property
    def code_digest(self) -> str:
        """Each case also has a digest of its program, so an edit spares the other cases."""
        checks = f"checks {harness.revision_of_checks()}"
        return (
            f"{checks}, env {files.digest_of_files(self.files.items())}" if self.files else checks
        )

    def code_with(self, simulator: Simulator | None, *more: str) -> str:
        revisions = [self.code_digest, *([f"simulator {simulator.revision}"] if simulator else [])]
        return ", ".join([*revisions, *more])

    @property
    def useful_gpus(self) -> int:
        return 2

    @property
    def runs_cases(self) -> bool:
        return True

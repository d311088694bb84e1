"""The command lines that reports print."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rlmatrix.model.setup import Mode, Setup
from rlmatrix.model.stack import Stack
from rlmatrix.model.versions import is_built_from_source
from rlmatrix.results.folders import USUAL
from rlmatrix.system.privacy import Mask


def rerun_command(setup: Setup, seed: int | None = None, test: str | None = None) -> str:
    """Return the command that runs a cell again, with this seed if it can take one."""
    words = ["rlmatrix", "run", *setup.asked_by]
    test = test or setup.settings.get("test")
    if test:
        words += ["--test", test]
    if "case" in setup.settings and setup.scenario not in words:  # no matrix has that scenario
        return shlex.join(["rlmatrix", "repro", "--scenario", setup.scenario])

    is_a_script = "--scenario" not in setup.asked_by
    if setup.engine != "current":
        words += _stack_flags(setup.stack)
    if is_a_script and setup.scenario.endswith("]"):
        words += ["--only", f"scenario={setup.scenario}"]
    words += _host_flags(setup)
    words += _mode_flags(setup, seed)
    if is_a_script and setup.settings.get("args"):
        words += ["--", *setup.settings["args"]]
    return joined(words)


def _stack_flags(stack: Stack) -> list[str]:
    flags = []
    for axis, version in stack.items():
        is_implied = axis == "tensordict" and stack.has_usual_tensordict
        if version and not is_implied:
            is_source = axis in ("torchrl", "tensordict") and is_built_from_source(version)
            flags += ["--only", f"{axis}={'source' if is_source else version}"]
    return flags


def _host_flags(setup: Setup) -> list[str]:
    flags = []
    if setup.simulated or setup.remote:
        flags += ["--only", f"driver={setup.row}"]
    flags += ["--gpu", "simulated" if setup.simulated else "real"]
    if setup.engine in ("venv", "current"):
        flags += ["--engine", setup.engine]
    return flags


def _mode_flags(setup: Setup, seed: int | None) -> list[str]:
    mode = Mode.parse(setup.mode)
    if seed is None:
        seed = mode.seed
    flags = []
    if mode.debug:
        flags.append("--debug")
    if not mode.trace:
        flags.append("--no-trace")
    if setup.settings.get("check") is False:
        flags.append("--no-check")
    if mode.variation:  # which compares rates, and so takes no seed
        flags.append("--vary")
    elif seed is not None:
        flags += ["--seed", str(seed)]
    return flags


def repro(trial_id: str, folders: Sequence[Path], signature: str | None = None) -> str:
    """Return the `repro` command for a trial that was read from these folders."""
    words = ["rlmatrix", "repro", trial_id]
    if signature:
        words += ["--signature", signature]
    read_by_default = {folder.resolve() for folder in USUAL}
    if any(folder.resolve() not in read_by_default for folder in folders):
        for folder in folders:
            words += ["--results", str(folder)]
    return joined(words)


def joined(words: Sequence[str]) -> str:
    """Return a command line without private paths, in which a shell can still expand ~."""
    mask = Mask()
    return " ".join(_quote(_shorten_path(word, mask)) for word in words)


def _shorten_path(word: str, mask: Mask) -> str:
    """Mask an absolute path, unless that makes it start with a variable, which would be quoted."""
    if not word.startswith("/"):
        return word
    masked = mask.paths_in(word)
    return word if masked.startswith("$") else masked


def _quote(word: str) -> str:
    if word.startswith("~/"):
        return "~/" + shlex.quote(word.removeprefix("~/"))
    return shlex.quote(word)

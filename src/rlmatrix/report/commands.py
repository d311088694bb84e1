"""The command lines that reports print."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rlmatrix.model.setup import Mode, Setup
from rlmatrix.model.versions import is_built_from_source
from rlmatrix.results.folders import USUAL
from rlmatrix.system.privacy import Mask


def run_again(setup: Setup, seed: int | None = None, test: str | None = None) -> str:
    """That runs the cell again, with this seed if it can take one."""
    words, stack, mode = ["rlmatrix", "run", *setup.asked_by], setup.stack, Mode.parse(setup.mode)
    seed = mode.seed if seed is None else seed
    test = test or setup.settings.get("test")
    words += ["--test", test] if test else []
    if "case" in setup.settings and setup.scenario not in words:  # no matrix has that scenario
        return shlex.join(["rlmatrix", "repro", "--scenario", setup.scenario])
    for axis, version in stack.items() if setup.engine != "current" else ():
        if version and (axis != "tensordict" or not stack.has_usual_tensordict):
            is_source = axis in ("torchrl", "tensordict") and is_built_from_source(version)
            words += ["--only", f"{axis}={'source' if is_source else version}"]
    is_a_script = "--scenario" not in setup.asked_by
    if setup.scenario.endswith("]") and is_a_script:
        words += ["--only", f"scenario={setup.scenario}"]
    words += ["--only", f"driver={setup.row}"] if setup.simulated or setup.remote else []
    words += ["--gpu", "simulated" if setup.simulated else "real"]
    words += ["--engine", setup.engine] if setup.engine in ("venv", "current") else []
    words += ["--debug"] * mode.debug + ["--no-trace"] * (not mode.trace)
    if setup.settings.get("check") is False:
        words.append("--no-check")
    if mode.variation:  # which compares rates, and so takes no seed
        words.append("--vary")
    elif seed is not None:
        words += ["--seed", str(seed)]
    arguments = setup.settings.get("args", []) if is_a_script else []
    return joined([*words, "--", *arguments] if arguments else words)


def repro(trial_id: str, folders: Sequence[Path], signature: str | None = None) -> str:
    """For a trial that was read from these folders."""
    is_found_unasked = {each.resolve() for each in folders} <= {each.resolve() for each in USUAL}
    named = [] if is_found_unasked else [word for each in folders for word in ("--results", each)]
    finding = ["--signature", signature] if signature else []
    return joined(["rlmatrix", "repro", trial_id, *finding, *map(str, named)])


def joined(words: Sequence[str]) -> str:
    """Return a command line without private paths, in which a shell can still expand ~."""
    mask, quoted = Mask(), []
    for word in words:
        short = mask.paths_in(word) if word.startswith("/") else word
        short = word if short.startswith("$") else short
        quoted.append(
            f"~/{shlex.quote(short[2:])}" if short.startswith("~/") else shlex.quote(short)
        )
    return " ".join(quoted)

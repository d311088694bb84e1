"""Calls uv with rlmatrix's cache and the user's own index and certificates."""

import re
from collections.abc import Sequence
from pathlib import Path

from rlmatrix.model.lock import TRITONS, Pin, requirements
from rlmatrix.system import index_settings, paths, tools

PLATFORM = "x86_64-manylinux_2_28"
# How a script names this host's Python. A long path, or one with a space, goes through sh.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''|#!/\S*/python[\d.]*(?=\s)")
# These would change what is resolved or where it goes.
_IGNORED = (
    "UV_TORCH_BACKEND UV_PYTHON UV_SYSTEM_PYTHON UV_CONSTRAINT UV_OVERRIDE UV_COMPILE_BYTECODE "
    "UV_LINK_MODE UV_NO_CACHE VIRTUAL_ENV"
).split()
_NO_WAY_TO_INSTALL = re.compile(r"No solution found|Failed to build|Failed to parse")
_NETWORK_TROUBLE = re.compile(
    r"Failed to (fetch|download(?! and build))|error sending request|could not be queried"
    r"|[Nn]etwork (was disabled|connectivity|is unreachable)|Could not resolve host"
    r"|Temporary failure in name resolution|urlopen error"
)


def environment() -> dict[str, str]:
    """Return the variables that uv runs with."""
    inherited = index_settings.environment()
    variables = {name: value for name, value in inherited.items() if name not in _IGNORED}
    variables.setdefault("UV_SYSTEM_CERTS", "1")
    variables.setdefault("UV_HTTP_TIMEOUT", "300")
    return {**variables, "UV_CACHE_DIR": str(paths.cache("uv")), "NO_COLOR": "1"}


def run(purpose: str, *arguments: str | Path, cwd: Path, **variables: str) -> str:
    """Run uv and return its output. `purpose` completes "could not ..." in an error."""
    env = {**environment(), **variables}
    from uv import find_uv_bin  # late: `--engine current` runs without it

    try:
        return tools.run(purpose, find_uv_bin(), *arguments, env=env, cwd=cwd)
    except tools.Failed as error:
        if _NO_WAY_TO_INSTALL.search(error.output) and not blames_the_network(error):
            error.obstacle = "broken"
        raise


def blames_the_network(error: tools.Failed) -> bool:
    """Return whether uv could not reach an index, which it may also report as a missing package."""
    return bool(_NETWORK_TROUBLE.search(error.output))


def wheel_folder(sha256: str) -> Path:
    """Return the cache's folder for the wheel with this hash, which no index has."""
    return paths.cache("sources", "wheels", sha256)


def install_to(
    target: Path, pins: Sequence[Pin], python: Path, torch_index: str | None, *options: str
) -> None:
    """Install the pins into a folder that can be taken to another machine."""
    install(pins, python, torch_index, target.parent, "--target", target, *options)
    (target / ".lock").unlink(missing_ok=True)
    for script in target.glob("bin/*"):
        if script.is_file():
            _make_portable(script)


def _make_portable(script: Path) -> None:
    text = script.read_bytes()
    if shebang := _SHEBANG.match(text):
        script.unlink()  # it may be a link into uv's cache
        script.write_bytes(b"#!/usr/bin/env python" + text[shebang.end() :])
        script.chmod(0o755)


def install(
    pins: Sequence[Pin], python: Path, torch_index: str | None, scratch: Path, *options: str | Path
) -> None:
    """Install exactly these files, by default into the environment of `python`."""

    def install_group(group: list[Pin], more_options: list[str], **variables: str) -> None:
        (scratch / "requirements.txt").write_text(requirements(group))
        command: list[str | Path] = ["pip", "install", "--requirements", "requirements.txt"]
        command += ["--python", python, "--require-hashes", "--no-deps"]
        command += ["--python-platform", PLATFORM, *options]
        for pin in group:
            if pin.is_in_cache:
                command.append(f"--find-links={wheel_folder(pin.hashes[0])}")
        run("install the locked packages", *command, *more_options, cwd=scratch, **variables)

    ordinary = [pin for pin in pins if not pin.needs_torch_index]
    if ordinary:
        install_group(ordinary, [])
    from_torch_index = [pin for pin in pins if pin.needs_torch_index]
    if from_torch_index:
        # The lock read another page for these, so uv may remember this one without them.
        refresh = [
            f"--refresh-package={pin.name}" for pin in from_torch_index if pin.name in TRITONS
        ]
        variables = {"UV_INDEX": torch_index} if torch_index else {}
        install_group(from_torch_index, refresh, **variables)

"""Calls uv with rlmatrix's cache and the user's own index and certificates."""

import re
from collections.abc import Sequence
from pathlib import Path

from rlmatrix.model.lock import TRITONS, Pin, requirements
from rlmatrix.system import index_settings, paths, tools

PLATFORM = "x86_64-manylinux_2_28"
# Of a script, naming this host's Python. A long path, or one with a space, goes through sh.
_FIRST_LINES = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''|#!/\S*/python[\d.]*(?=\s)")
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
    variables = {k: v for k, v in index_settings.environment().items() if k not in _IGNORED}
    variables.setdefault("UV_SYSTEM_CERTS", "1")
    variables.setdefault("UV_HTTP_TIMEOUT", "300")
    return {**variables, "UV_CACHE_DIR": str(paths.cache("uv")), "NO_COLOR": "1"}


def run(purpose: str, *arguments: str | Path, cwd: Path, **variables: str) -> str:
    env = {**environment(), **variables}
    from uv import find_uv_bin  # late: `--engine current` runs without it

    try:
        return tools.run(purpose, find_uv_bin(), *arguments, env=env, cwd=cwd)
    except tools.Failed as error:
        if _NO_WAY_TO_INSTALL.search(error.said) and not blames_the_network(error):
            error.obstacle = "broken"
        raise


def blames_the_network(error: tools.Failed) -> bool:
    """Whether uv could not reach an index, which it may also report as a missing package."""
    return bool(_NETWORK_TROUBLE.search(error.said))


def built_wheels(sha256: str) -> Path:
    return paths.cache("sources", "wheels", sha256)


def install_to(
    target: Path, pins: Sequence[Pin], python: Path, torch_index: str | None, *options: str
) -> None:
    """Into a folder that can be taken to another machine."""
    install(pins, python, torch_index, target.parent, "--target", target, *options)
    (target / ".lock").unlink(missing_ok=True)
    for script in filter(Path.is_file, target.glob("bin/*")):
        if found := _FIRST_LINES.match(text := script.read_bytes()):
            script.unlink()  # it may be a link into uv's cache
            script.write_bytes(b"#!/usr/bin/env python" + text[found.end() :])
            script.chmod(0o755)


def install(
    pins: Sequence[Pin], python: Path, torch_index: str | None, scratch: Path, *options: str | Path
) -> None:
    """Exactly these files, into the interpreter's environment unless an option says otherwise."""
    for from_torch_index in (False, True):
        if group := [pin for pin in pins if pin.needs_torch_index == from_torch_index]:
            (scratch / "requirements.txt").write_text(requirements(group))
            index = {"UV_INDEX": torch_index} if from_torch_index and torch_index else {}
            local = (f"--find-links={built_wheels(p.hashes[0])}" for p in group if p.is_in_cache)
            # The lock read another page for these, so uv may remember this one without them.
            anew = (
                f"--refresh-package={p.name}"
                for p in group
                if from_torch_index and p.name in TRITONS
            )
            run(
                "install the locked packages",
                *("pip", "install", "--requirements", "requirements.txt", "--python", python),
                *("--require-hashes", "--no-deps", "--python-platform", PLATFORM, *options),
                *local,
                *anew,
                cwd=scratch,
                **index,
            )

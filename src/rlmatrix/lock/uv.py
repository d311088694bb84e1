"""Calls uv with rlmatrix's cache and the user's own index and certificates."""

import configparser
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from rlmatrix import paths, tools
from rlmatrix.lock.lockfile import Pin, requirements

PLATFORM = "x86_64-manylinux_2_28"
_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "cert": ("SSL_CERT_FILE",),
    "trusted-host": ("UV_INSECURE_HOST",),
}
# These would change what is resolved or where it goes.
_IGNORED = (
    "UV_TORCH_BACKEND UV_PYTHON UV_SYSTEM_PYTHON UV_CONSTRAINT UV_OVERRIDE UV_COMPILE_BYTECODE "
    "UV_LINK_MODE UV_NO_CACHE VIRTUAL_ENV"
).split()


def _pip_settings() -> dict[str, str]:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    places = [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf"]
    parser = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error):
        parser.read([*places, config / "pip/pip.conf", Path(os.environ.get("PIP_CONFIG_FILE", ""))])
    settings = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        for key, value in (parser[section].items() if section in parser else ())
    }
    for key in _FROM_PIP:
        if value := os.environ.get(f"PIP_{key.upper().replace('-', '_')}"):
            settings[key] = value
    return settings


def environment() -> dict[str, str]:
    """uv reads none of pip's settings, which is where most people keep theirs."""
    variables = {name: value for name, value in os.environ.items() if name not in _IGNORED}
    pip = _pip_settings()
    for key, names in _FROM_PIP.items():
        if key in pip and not any(name in variables for name in names):
            variables[names[0]] = " ".join(pip[key].split())
    variables.setdefault("UV_SYSTEM_CERTS", "1")
    variables.setdefault("UV_HTTP_TIMEOUT", "300")
    return {**variables, "UV_CACHE_DIR": str(paths.cache("uv")), "NO_COLOR": "1"}


def run(purpose: str, *arguments: str | Path, cwd: Path, **variables: str) -> str:
    env = {**environment(), **variables}
    return tools.run(purpose, find_uv_bin(), "--quiet", *arguments, env=env, cwd=cwd)


def built_wheels(sha256: str) -> Path:
    return paths.cache("sources", "wheels", sha256)


def install(
    pins: Sequence[Pin], python: Path, torch_index: str | None, scratch: Path, *options: str | Path
) -> None:
    """Exactly these files, into the interpreter's environment unless an option says otherwise."""
    for from_torch_index in (False, True):
        if group := [pin for pin in pins if pin.needs_torch_index == from_torch_index]:
            (scratch / "requirements.txt").write_text(requirements(group))
            index = {"UV_INDEX": torch_index} if from_torch_index and torch_index else {}
            local = (f"--find-links={built_wheels(p.hashes[0])}" for p in group if p.is_built_here)
            run(
                "install the locked packages",
                *("pip", "install", "--requirements", "requirements.txt", "--python", python),
                *("--require-hashes", "--no-deps", "--python-platform", PLATFORM, *options),
                *local,
                cwd=scratch,
                **index,
            )

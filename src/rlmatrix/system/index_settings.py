"""The user's own package index and certificates, which most people keep in pip's settings."""

import configparser
import contextlib
import os
import re
from pathlib import Path

import tomli

# For each of pip's settings, the variables that mean the same. The first is the one to set.
_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "cert": ("SSL_CERT_FILE",),
    "trusted-host": ("UV_INSECURE_HOST",),
}
# As an extra index it would decide every stack's variant. rlmatrix asks `mirrors.torch` instead.
_TORCH_INDEX = re.compile(r"(/whl(/nightly)?|[/-](cpu|cu\d+|rocm[\d.]+|xpu))(/simple)?/?$")


def environment() -> dict[str, str]:
    """Return this process's variables, with pip's settings under the names that others read."""
    variables = dict(os.environ)
    pip = _pip_settings()
    set_in_uvs_files = _set_in_uvs_files()
    for key, names in _FROM_PIP.items():
        words = pip.get(key, "").split()
        if key == "extra-index-url":
            words = [url for url in words if not _TORCH_INDEX.search(url)]
        is_already_set = key in set_in_uvs_files or any(name in variables for name in names)
        if not words or is_already_set:
            continue
        variables[names[0]] = " ".join(words)
        if key == "extra-index-url" and "index-strategy" not in set_in_uvs_files:
            # As pip does. uv would stop at the first index that has a package in any version.
            variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    return variables


def _set_in_uvs_files() -> set[str]:
    """Return the keys that uv's own files set, by pip's names.

    uv reads these files itself, but any variable would override them.
    """
    keys: set[str] = set()
    for path in _uvs_files():
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):  # uv will say
            settings = tomli.loads(path.read_text(encoding="utf-8"))
            keys.update(settings)
            keys.update(settings.get("pip", ()))
            for index in settings.get("index", ()):
                if not index.get("explicit"):
                    keys.add("index-url" if index.get("default") else "extra-index-url")
    if "allow-insecure-host" in keys:
        keys.add("trusted-host")
    return keys


def _uvs_files() -> list[Path]:
    """Return the files of settings that uv reads: the user's, and the first of the system's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    users_file = _config_home() / "uv/uv.toml"
    config_folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    for folder in [*config_folders, "/etc"]:
        systems_file = Path(folder, "uv/uv.toml")
        if os.path.isfile(systems_file):
            return [users_file, systems_file]
    return [users_file]


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_settings() -> dict[str, str]:
    """Return pip's settings from its files and its variables. The later source wins."""
    config_files = [
        Path("/etc/xdg/pip/pip.conf"),
        Path("/etc/pip.conf"),
        Path.home() / ".pip/pip.conf",
        _config_home() / "pip/pip.conf",
        Path(os.environ.get("PIP_CONFIG_FILE", "")),
    ]
    parser = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error):
        parser.read(config_files)
    settings = {}
    for section in ("global", "install"):
        if section in parser:
            for key, value in parser[section].items():
                settings[key.replace("_", "-")] = value
    for key in _FROM_PIP:
        variable = f"PIP_{key.upper().replace('-', '_')}"
        if os.environ.get(variable):
            settings[key] = os.environ[variable]
    return settings

"""The user's own package index and certificates, which most people keep in pip's settings."""

import configparser
import contextlib
import os
from pathlib import Path

_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "cert": ("SSL_CERT_FILE",),
    "trusted-host": ("UV_INSECURE_HOST",),
}


def environment() -> dict[str, str]:
    """This process's variables, with pip's settings under the names that other tools read."""
    variables, pip = dict(os.environ), _pip_settings()
    for key, names in _FROM_PIP.items():
        if key in pip and not any(name in variables for name in names):
            variables[names[0]] = " ".join(pip[key].split())
    return variables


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

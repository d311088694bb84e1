"""What rlmatrix's builds are compared with, as a careful user would write it.

That is a Dockerfile for each stack, for BuildKit, in which uv installs the lock through a cache
mount; and uv alone, on the host.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from docker import APIClient
from uv import find_uv_bin

from rlmatrix.hosts.containers.engine import Engine
from rlmatrix.lock import uv
from rlmatrix.model.errors import CannotRun

_PASSED_ON = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_HTTP_TIMEOUT", "HTTPS_PROXY", "https_proxy")
_CACHE_MOUNT = "exec.cachemount"
_INSTALL = ("pip", "install", "--quiet", "--no-deps")


class Dockerfiles:
    """Builds a Dockerfile for each stack. All share one cache mount, which starts empty.

    `cleanup` removes it, with all the build cache that the engine has gained meanwhile.
    """

    def __init__(self, api: APIClient, cleanup: contextlib.ExitStack) -> None:
        self._api, self._cleanup = api, cleanup
        self._env = Engine(api).command_environment()
        self._env |= {"DOCKER_BUILDKIT": "1", "BUILDX_BUILDER": "default"}  # the engine's own
        self._client = _client_with_buildkit(self._env)
        self._home = f"/{uuid.uuid4().hex}"  # so that no earlier run's cache applies
        self._earlier = {record["ID"] for record in self._build_cache()}
        self._mounts: set[str] = set()
        cleanup.callback(self._prune)

    def prepare(self, python: str, image: str) -> None:
        """Add uv and the host's certificates to an image with that Python. Not timed."""
        files = {"uv": Path(find_uv_bin())}
        variables = uv.environment()
        lines = [f"FROM {image}", f"COPY . {self._home}/"]
        if certificates := variables.get("SSL_CERT_FILE"):
            files["ca.pem"] = Path(certificates)
            lines.append(f"ENV SSL_CERT_FILE={self._home}/ca.pem")
        for name in _PASSED_ON:
            if name in variables:
                lines.append(f"ENV {name}={json.dumps(variables[name])}")
        tag = f"rlmatrix-bench:{python}"
        self._build(lines, files, tag)
        self._cleanup.callback(self._api.remove_image, tag)

    def seconds_to_build(self, python: str, lock: Path) -> float:
        home = self._home
        tag = "rlmatrix-bench:baseline"
        options = f"--system --compile-bytecode --link-mode=copy --cache-dir={home}/cache"
        install = f"{home}/uv {' '.join(_INSTALL)} {options} -r {home}/lock.txt"
        lines = [
            f"FROM rlmatrix-bench:{python}",
            f"COPY lock.txt {home}/",
            f"RUN --mount=type=cache,target={home}/cache {install}",
        ]
        seconds = self._build(lines, {"lock.txt": lock}, tag)
        # No other stack could use its layer, so the disk need not hold it.
        self._api.remove_image(tag)
        self._prune(but=_CACHE_MOUNT)
        mounts = {entry["ID"] for entry in self._build_cache() if entry["Type"] == _CACHE_MOUNT}
        self._mounts |= mounts - self._earlier
        if len(self._mounts) != 1 or not self._mounts <= mounts:
            raise CannotRun("the engine dropped the baseline's cache mount; turn `builder.gc` off")
        return seconds

    def _build(self, lines: list[str], files: Mapping[str, Path], tag: str) -> float:
        with tempfile.TemporaryDirectory() as context:
            for name, path in files.items():
                shutil.copy(path, Path(context, name))
            Path(context, "Dockerfile").write_text("\n".join(lines))
            return _seconds_of(
                [self._client, "build", "--network=host", f"--tag={tag}", context], self._env
            )

    def _build_cache(self) -> list[dict[str, Any]]:
        return self._api.df().get("BuildCache") or []

    def _prune(self, but: str = "") -> None:
        ours = (record for record in self._build_cache() if record["ID"] not in self._earlier)
        # A record stays for as long as a later one stands on it.
        for record in sorted(ours, key=lambda record: record["CreatedAt"], reverse=True):
            if record["Type"] != but:
                only: Any = {"id": record["ID"]}  # a filter that the SDK's types lack
                self._api.prune_builds(filters=only, all=True)


def seconds_on_the_host(interpreter: Path, lock: Path) -> float:
    """Time uv's install of a lock from an empty cache, without bytecode, as is its default."""
    with tempfile.TemporaryDirectory(dir=lock.parent) as folder:
        places = (f"--python={interpreter}", f"--target={folder}/files", f"--requirements={lock}")
        env = {**uv.environment(), "UV_CACHE_DIR": f"{folder}/cache"}
        return _seconds_of([find_uv_bin(), *_INSTALL, *places], env)


def _seconds_of(command: list[str], env: Mapping[str, str]) -> float:
    started = time.monotonic()
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"the baseline failed: {done.stderr[-2000:]}")
    return time.monotonic() - started


def _client_with_buildkit(env: Mapping[str, str]) -> str:
    for folder in os.get_exec_path():
        client = shutil.which("docker", path=folder)
        if not client:
            continue
        usage = subprocess.run([client, "build", "--help"], env=env, capture_output=True)
        if b"--secret" in usage.stdout:  # which the classic builder lacks
            return client
    raise CannotRun("the baseline needs a `docker` command that has BuildKit; install buildx")

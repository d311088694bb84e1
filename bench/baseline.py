"""What a user would write: a Dockerfile for each stack, which installs with uv."""

import io
import json
import time
from pathlib import Path

from docker import APIClient
from uv import find_uv_bin

from rlmatrix.image.tars import Content, Tar
from rlmatrix.lock import uv

_TAG = "rlmatrix-bench:baseline"
_PASSED_ON = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_HTTP_TIMEOUT", "HTTPS_PROXY", "https_proxy")


def prepare(api: APIClient, python_image: str, tag: str) -> None:
    """Python, uv and the host's certificates, which are not timed."""
    files: dict[str, Content] = {"uv": Path(find_uv_bin())}
    lines = [f"FROM {python_image}", "COPY uv /usr/bin/uv"]
    variables = uv.environment()
    if certificates := variables.get("SSL_CERT_FILE"):
        files["ca.pem"] = Path(certificates)
        lines += ["COPY ca.pem /ca.pem", "ENV SSL_CERT_FILE=/ca.pem"]
    lines += [
        f"ENV {name}={json.dumps(variables[name])}" for name in _PASSED_ON if name in variables
    ]
    _build(api, lines, files, tag)


def seconds_to_build(api: APIClient, prepared: str, lock: Path) -> float:
    install = "uv pip install --system --no-cache --no-deps --compile-bytecode -r /lock.txt"
    lines = [f"FROM {prepared}", "COPY lock.txt /lock.txt", f"RUN {install}"]
    started = time.monotonic()
    _build(api, lines, {"lock.txt": lock}, _TAG)
    seconds = time.monotonic() - started
    api.remove_image(_TAG)
    return seconds


def _build(api: APIClient, lines: list[str], files: dict[str, Content], tag: str) -> None:
    context = Tar({**files, "Dockerfile": "\n".join(lines).encode()}, follow_links=True)
    replies = api.build(
        fileobj=io.BytesIO(b"".join(context)),
        custom_context=True,
        tag=tag,
        network_mode="host",
        rm=True,
        forcerm=True,
        decode=True,
    )
    if errors := [reply["error"] for reply in replies if "error" in reply]:
        raise RuntimeError(f"the baseline's build failed: {errors[0]}")

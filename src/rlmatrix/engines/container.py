"""One trial in one container, from its creation to its removal."""

import contextlib
import io
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import requests
from docker import APIClient
from docker.errors import APIError, NotFound

from rlmatrix import tools
from rlmatrix.engines.attach import Attachment
from rlmatrix.errors import EngineFailed, Unavailable, Unusable
from rlmatrix.image.tars import Tar
from rlmatrix.text import one_line
from rlmatrix.trial.evidence import Evidence
from rlmatrix.trial.request import SUPERVISOR_ALLOWANCE, Request

USER = 1000
FOLDER = "/trial"
# The user has no passwd entry.
ENVIRONMENT = {"USER": "trial", "HOME": "/tmp"}
NO_GPU = {"NVIDIA_VISIBLE_DEVICES": "void"}  # for hosts whose default runtime is NVIDIA's
_POLL_SECONDS = 2


def run_trial(
    api: APIClient,
    image: str,
    request: Request,
    attachment: Attachment | None,
    labels: dict[str, str],
) -> Evidence:
    with prepared(api, image, request, attachment, labels, ["supervise.py", FOLDER]) as container:
        api.start(container)
        _wait(api, container, request.timeout + SUPERVISOR_ALLOWANCE)
        if request.keep_cores_in:
            _save_cores(api, container, request.keep_cores_in)
        return _evidence(api, container)


@contextlib.contextmanager
def prepared(
    api: APIClient,
    image: str,
    request: Request,
    attachment: Attachment | None,
    labels: dict[str, str],
    program: list[str],
    **options: bool,
) -> Iterator[str]:
    """A container that holds the trial's files and has not started. `program` is the harness's."""
    container = None
    try:
        command = ["python", f"{FOLDER}/harness/{program[0]}", *program[1:]]
        container = _create(api, image, command, request, attachment, labels=labels, **options)
        put_files(api, container, request.payload(contained=True))
        yield container
    except APIError as error:
        tools.raise_if_stopping()
        cause = one_line(str(error.explanation))
        if "no space left" in cause.lower():
            raise EngineFailed("the engine's disk is full. `rlmatrix clean` frees space.") from None
        kind = (
            Unusable
            if request.gpus is not None and not isinstance(error, NotFound)
            else Unavailable
        )
        raise kind(f"the engine could not run the container: {cause}") from None
    finally:
        if container:
            remove(api, container)


def put_files(api: APIClient, container: str, named: Mapping[str, Path | bytes]) -> None:
    placed = {f"{FOLDER[1:]}/{name}": each for name, each in named.items()}
    api.put_archive(container, "/", iter(Tar(placed, owner=USER, follow_links=True)))


def remove(api: APIClient, container: str) -> None:
    with contextlib.suppress(APIError):  # gone already, or being removed
        api.remove_container(container, force=True, v=True)


def _create(
    api: APIClient,
    image: str,
    command: list[str],
    request: Request,
    attachment: Attachment | None,
    **options: Any,
) -> str:
    tools.raise_if_stopping()
    config: dict[str, Any] = {}
    env = NO_GPU
    if attachment and request.gpus is not None:
        config, env = attachment.options(request.gpus)
        config["group_add"] = [attachment.group] if attachment.group else None
    created = api.create_container(
        image,
        command,
        user=f"{USER}:{USER}",
        environment={**ENVIRONMENT, **env},
        hostname="localhost",  # without a network, no other name resolves
        **options,
        host_config=api.create_host_config(
            init=True,
            network_mode="none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            shm_size=request.shm,
            mem_limit=request.memory,
            memswap_limit=request.memory,
            **config,
        ),
    )
    return str(created["Id"])


def _wait(api: APIClient, container: str, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        tools.raise_if_stopping()
        # A timeout and a lost engine raise alike; the inspection then tells them apart.
        with contextlib.suppress(requests.ConnectionError, requests.Timeout):
            api.wait(container, timeout=_POLL_SECONDS)
        if not api.inspect_container(container)["State"]["Running"]:
            return
    raise Unavailable("the trial's supervisor did not finish")


def _download(api: APIClient, container: str, name: str, into: IO[bytes]) -> tarfile.TarFile:
    into.writelines(api.get_archive(container, f"{FOLDER}/{name}")[0])
    into.seek(0)
    return tarfile.open(fileobj=into)


def _evidence(api: APIClient, container: str) -> Evidence:
    with (
        contextlib.suppress(NotFound),
        _download(api, container, "evidence.json", io.BytesIO()) as tar,
    ):
        if file := tar.extractfile("evidence.json"):
            return Evidence.parse(file.read())
    tools.raise_if_stopping()
    state = api.inspect_container(container)["State"]
    if state.get("OOMKilled"):
        raise Unavailable("the `memory` limit left no room even for the trial's supervisor")
    log = api.logs(container, tail=5).decode(errors="replace")
    raise Unavailable(f"the trial left no evidence (status {state['ExitCode']}): {one_line(log)}")


def _save_cores(api: APIClient, container: str, folder: Path) -> None:
    with (
        contextlib.suppress(NotFound),
        tempfile.TemporaryFile() as spool,
        _download(api, container, "cores", spool) as tar,
    ):
        for member in filter(tarfile.TarInfo.isfile, tar):
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / Path(member.name).name).open("wb") as core:
                shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), core)

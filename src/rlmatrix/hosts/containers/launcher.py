"""The launcher that gives each trial a container, from its creation to its removal."""

import contextlib
import io
import shutil
import sys
import tarfile
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import requests
from docker import APIClient
from docker.errors import APIError, NotFound

from rlmatrix.hosts import payload
from rlmatrix.hosts.containers import attach
from rlmatrix.hosts.containers.engine import LOST, Engine, engine_errors
from rlmatrix.hosts.host import Launcher
from rlmatrix.image.tars import Tar
from rlmatrix.model.errors import CannotRun, Unavailable, Unusable, raise_if_full
from rlmatrix.model.evidence import Evidence, HostFacts
from rlmatrix.model.request import SUPERVISOR_ALLOWANCE, Request
from rlmatrix.model.text import one_line
from rlmatrix.system import progress, tools
from rlmatrix.system.session import OWNER_LABEL, SESSION_LABEL, Session

USER = 1000
FOLDER = "/trial"
# The user has no passwd entry.
ENVIRONMENT = {"USER": "trial", "HOME": "/tmp"}
NO_GPU = {"NVIDIA_VISIBLE_DEVICES": "void"}  # for hosts whose default runtime is NVIDIA's
_KEPT = "rlmatrix-kept-"  # in the name, since a container's labels cannot change
_POLL_SECONDS = 2


class ContainerLauncher(Launcher):
    """Runs trials in one engine. A handle is the tag of an image."""

    def __init__(self, engine: Engine, session: Session) -> None:
        self._engine = engine
        self._api = engine.api
        self._session = session
        self._attachment: attach.Attachment | None = None
        with engine_errors():
            self._sweep(is_ending=False)

    @engine_errors()
    def run(self, handle: str, request: Request) -> Evidence:
        api = self._api
        evidence = None
        with self._prepared(handle, request, ["supervise.py", FOLDER]) as container:
            try:
                api.start(container)
                _wait(api, container, request)
                if request.keep_cores_in:
                    _save_cores(api, container, request.keep_cores_in)
                if request.artifacts:
                    _save_artifacts(api, container, request)
                evidence = _evidence(api, container)
                return evidence
            finally:
                if payload.is_to_be_kept(request, evidence) and not tools.stopping.is_set():
                    _keep(api, container, f"{_KEPT}{request.keep_as}")

    @engine_errors()
    def open_shell(self, handle: str, request: Request) -> None:
        if not shutil.which("docker"):
            raise CannotRun("a shell in a container needs the `docker` command")
        terminal = {"stdin_open": True, "tty": sys.stdin.isatty()}
        with self._prepared(handle, request, ["shell.py"], **terminal) as container:
            environment = self._engine.command_environment()
            tools.interact(["docker", "start", "--interactive", container], environment)

    def find_gpus(
        self, bare: Callable[[], str], *, required: bool, driver: str | None = None
    ) -> HostFacts | None:
        def attached_by(attachment: attach.Attachment) -> Launcher:
            self._attachment = attachment
            self.attaches_by = attachment.method
            return self

        return attach.find_gpus(self._engine, attached_by, bare, required=required)

    @engine_errors()
    def free_kept(self, *, dry_run: bool) -> list[str]:
        names = [name for name in self._our_containers() if name.startswith(_KEPT)]
        if not dry_run:
            for name in names:
                remove(self._api, name)
        return names

    def close(self) -> None:
        """Remove the containers that are left, if the engine answers."""
        with contextlib.suppress(*LOST):
            self._sweep(is_ending=True)

    def _our_containers(self) -> dict[str, str | None]:
        """Return the names of this cache's containers, each with its session."""
        label = {"label": f"{OWNER_LABEL}={self._session.owner}"}
        sessions = {}
        for container in self._api.containers(all=True, filters=label):
            name = container["Names"][0] if container["Names"] else container["Id"]
            sessions[name.lstrip("/")] = container["Labels"].get(SESSION_LABEL)
        return sessions

    def _sweep(self, *, is_ending: bool) -> None:
        """Remove the containers that runs with this cache have abandoned, but for kept ones."""
        for name in self._session.abandoned(self._our_containers(), is_ending=is_ending):
            if not name.startswith(_KEPT):
                remove(self._api, name)

    @contextlib.contextmanager
    def _prepared(
        self, image: str, request: Request, program: list[str], **options: bool
    ) -> Iterator[str]:
        """Create a container with the trial's files, yield its name, and then remove it.

        The caller starts it, and keeps it by renaming it. `program` is a script of the harness
        and its arguments.
        """
        script, *arguments = program
        name = f"rlmatrix-{uuid.uuid4().hex[:16]}"
        try:
            command = ["python", f"{FOLDER}/harness/{script}", *arguments]
            self._create(image, command, request, name=name, **options)
            files = payload.files_of(request, contained=True)
            if request.passed:  # not as variables, which the engine stores and shows to any user
                files[payload.PASSED_FILE] = request.passed_json.encode()
            put_files(self._api, name, files)
            yield name
        except APIError as error:
            tools.raise_if_stopping()
            cause = one_line(str(error.explanation))
            raise_if_full(cause)
            is_the_gpus_fault = request.gpus is not None and not isinstance(error, NotFound)
            error_type = Unusable if is_the_gpus_fault else Unavailable
            raise error_type(f"the engine could not run the container: {cause}") from None
        finally:
            remove(self._api, name)

    def _create(self, image: str, command: list[str], request: Request, **options: Any) -> None:
        tools.raise_if_stopping()
        config: dict[str, Any] = {}
        env = NO_GPU
        if self._attachment and request.gpus is not None:
            config, env = self._attachment.options(request.gpus)
            config["group_add"] = [self._attachment.group] if self._attachment.group else None
        self._api.create_container(
            image,
            command,
            user=f"{USER}:{USER}",
            environment={**ENVIRONMENT, **env},
            hostname="localhost",  # without a network, no other name resolves
            labels=self._session.labels,
            use_config_proxy=False,  # the client's proxy settings may hold a password
            **options,
            host_config=self._api.create_host_config(
                init=True,
                network_mode="none",
                cap_drop=["ALL"],
                # A snap's AppArmor profile lets no program start with this.
                security_opt=None if self._engine.is_a_snap else ["no-new-privileges"],
                shm_size=request.shm,
                mem_limit=request.memory,
                memswap_limit=request.memory,
                **config,
            ),
        )


def put_files(api: APIClient, container: str, files: payload.Files) -> None:
    """Copy files into the trial's folder in a container."""
    contents = {f"{FOLDER.removeprefix('/')}/{name}": content for name, content in files.items()}
    api.put_archive(container, "/", iter(Tar(contents, owner=USER, follow_links=True)))


def remove(api: APIClient, container: str) -> None:
    """Remove a container and its volumes, even if it is running."""
    with contextlib.suppress(APIError):  # gone already, or being removed
        api.remove_container(container, force=True, v=True)


def _keep(api: APIClient, container: str, name: str) -> None:
    with contextlib.suppress(APIError):  # it has stopped, unless it overran
        api.kill(container)
    api.rename(container, name)
    progress.say(f"kept its container; `docker cp {name}:{FOLDER} .` has its files")


def _wait(api: APIClient, container: str, request: Request) -> None:
    """Wait for the container to stop, and pass on its progress meanwhile."""
    end = time.monotonic() + request.timeout + SUPERVISOR_ALLOWANCE
    while time.monotonic() < end:
        if request.can_wrap_up and tools.stopping.is_set():
            _wrap_up(api, container)
            return
        tools.raise_if_stopping()
        # A timeout and a lost engine raise the same; the inspection then tells them apart.
        with contextlib.suppress(requests.ConnectionError, requests.Timeout):
            api.wait(container, timeout=_POLL_SECONDS)
        is_running = api.inspect_container(container)["State"]["Running"]
        if is_running or request.on_output:
            with contextlib.suppress(APIError):  # not every logging driver can be read
                log = api.logs(container, tail=payload.lines_to_read(request))
                payload.pass_on_progress(request, log)
        if not is_running:
            return
    raise Unavailable("the trial's supervisor did not finish")


def _wrap_up(api: APIClient, container: str) -> None:
    """Ask the workload to report what it has. Raises Stopped unless it does so in time."""
    put_files(api, container, {payload.WRAP_UP: b""})
    try:
        api.wait(container, timeout=payload.SECONDS_TO_WRAP_UP)
    except (requests.ConnectionError, requests.Timeout):
        raise tools.Stopped from None


def _download(api: APIClient, container: str, name: str, into: IO[bytes]) -> tarfile.TarFile:
    """Fetch a file or folder of the trial as a tar, and open that."""
    chunks, _ = api.get_archive(container, f"{FOLDER}/{name}")
    into.writelines(chunks)
    into.seek(0)
    return tarfile.open(fileobj=into)


def _evidence(api: APIClient, container: str) -> Evidence:
    with (
        contextlib.suppress(NotFound),
        _download(api, container, "evidence.json", io.BytesIO()) as tar,
    ):
        if file := tar.extractfile("evidence.json"):
            return payload.parse_evidence(file.read())
    tools.raise_if_stopping()
    state = api.inspect_container(container)["State"]
    if state.get("OOMKilled"):
        raise Unavailable("the `memory` limit left no room even for the trial's supervisor")
    log = payload.last_words(api.logs(container, tail=5))
    raise Unavailable(f"the trial left no evidence (status {state['ExitCode']}): {log}")


def _save_artifacts(api: APIClient, container: str, request: Request) -> None:
    with (
        contextlib.suppress(NotFound),
        tempfile.TemporaryFile() as spool,
        _download(api, container, payload.ARTIFACTS, spool) as tar,
    ):
        if archive := tar.extractfile(payload.ARTIFACTS):
            payload.keep_artifacts(request, archive)


def _save_cores(api: APIClient, container: str, folder: Path) -> None:
    with (
        contextlib.suppress(NotFound),
        tempfile.TemporaryFile() as spool,
        _download(api, container, "cores", spool) as tar,
    ):
        for member in tar:
            if not member.isfile():
                continue
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / Path(member.name).name).open("wb") as core:
                shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), core)

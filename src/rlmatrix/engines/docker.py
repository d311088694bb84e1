"""The `docker` engine: an image for each stack and a container for each trial."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from urllib.parse import urlsplit

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException

from rlmatrix import progress, tools
from rlmatrix.engines import attach, checks, container, hardware
from rlmatrix.engines.attach import Attachment
from rlmatrix.engines.engine import Engine, Stored
from rlmatrix.errors import GO_ON, CannotRun, EngineFailed, Unavailable
from rlmatrix.image.layers import unpacked_size
from rlmatrix.image.store import ImageStore
from rlmatrix.lock.lockfile import Lock
from rlmatrix.matrix.model import Mirrors
from rlmatrix.session import OWNER_LABEL, SESSION_LABEL, Session, building
from rlmatrix.stack import Stack
from rlmatrix.text import one_line
from rlmatrix.trial.evidence import Evidence, Host
from rlmatrix.trial.request import Request

# Python and nothing else, which is all that a probe needs.
BARE = Lock(Stack("", "", "", None, "3.11"), ())
LOAD_SECONDS = 3600  # the engine is silent while it unpacks a large image
LOST = (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)


class NoDocker(CannotRun):
    pass


def connect() -> docker.APIClient:
    try:
        api = docker.from_env(timeout=10, max_pool_size=64).api
    except (DockerException, *LOST) as error:
        denied = "Permission denied" in str(error)
        cause = "this user may not use its socket" if denied else "it does not answer"
        raise NoDocker(f"cannot reach a Docker engine: {cause}") from None
    api.timeout = LOAD_SECONDS
    return api


@contextlib.contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        tools.raise_if_stopping()
        raise Unavailable(f"the engine refused: {one_line(str(error.explanation))}") from None
    except LOST:
        tools.raise_if_stopping()
        raise EngineFailed(f"lost the Docker engine. When it is back, {GO_ON}.") from None


class DockerEngine(Engine):
    name = "docker"

    def __init__(
        self, api: docker.APIClient, session: Session, base_image: str, mirrors: Mirrors
    ) -> None:
        self._api, self._session = api, session
        self._images = ImageStore(api, session, base_image, mirrors)
        self.attachment: Attachment | None = None
        with engine_errors():
            self._info = api.info()
            self._sweep(also_alive={session.id})
        self.platform = hardware.platform_of(self._info.get("KernelVersion", ""))
        # That store keeps each layer as it came and unpacked, and outside Docker's own folder.
        self._uses_containerd = "io.containerd.snapshotter" in str(self._info.get("DriverStatus"))
        self._copies = 2 if self._uses_containerd else 1
        self._folders = [self._info.get("DockerRootDir", "")]
        self._folders += ["/var/lib/containerd"] * self._uses_containerd

    def handle(self, lock: Lock) -> str:
        return self._images.tag(lock)

    @engine_errors()
    def has(self, lock: Lock) -> bool:
        return self._images.has(lock)

    @engine_errors()
    def build(self, lock: Lock) -> None:
        self._images.build(lock, lambda image: checks.verify(self, image, lock))

    @engine_errors()
    def run(self, handle: str, request: Request) -> Evidence:
        return container.run_trial(
            self._api, handle, request, self.attachment, self._session.labels
        )

    @engine_errors()
    def open_shell(self, handle: str, request: Request) -> None:
        if not shutil.which("docker"):
            raise CannotRun("a shell in a container needs the `docker` command")
        with container.prepared(
            self._api,
            handle,
            request,
            self.attachment,
            self._session.labels,
            ["replay.py", "--shell"],
            stdin_open=True,
            tty=sys.stdin.isatty(),
        ) as name:
            tools.interact(["docker", "start", "--interactive", name], self._client_environment())

    def _client_environment(self) -> dict[str, str]:
        """Without DOCKER_HOST, the command would follow a context that the SDK knows nothing of."""
        return {"DOCKER_HOST": "unix:///var/run/docker.sock", **os.environ}

    def bare_image(self) -> str:
        if not self.has(BARE):
            with building():
                if not self.has(BARE):
                    self.build(BARE)
        return self.handle(BARE)

    def find_gpus(self, required: bool) -> Host | None:
        address = urlsplit(self._api.base_url).hostname
        is_local = not self.host and address in ("localhost", "127.0.0.1", "::1")
        sign = hardware.nvidia_sign() if is_local else None
        if is_local and not (sign or required or "nvidia" in self._info.get("Runtimes", {})):
            return None
        self.bare_image()
        refusals = []
        for method in attach.METHODS:
            try:
                return self._prove(method)
            except Unavailable as refusal:
                refusals.append(f"  {method}: {refusal}")
        self.attachment = None
        if not sign and not required:
            progress.say("\n".join(["the engine attaches no GPU:", *refusals]))
            return None
        found = f"this host has an NVIDIA device ({sign}), but " if sign else ""
        raise CannotRun("\n".join([f"{found}Docker cannot attach a GPU:", *refusals, attach.FIX]))

    def _prove(self, method: str) -> Host:
        group = None if self.host else hardware.device_group()
        self.attachment = Attachment(method, group=group)
        host = checks.probe(self, self.handle(BARE))
        if problem := checks.gpu_problem(host):
            raise Unavailable(f"the container started, but {problem}")
        wanted = [host.gpus[-1].uuid]
        for by_uuid in (True, False):
            self.attachment = Attachment(method, by_uuid, group)
            with contextlib.suppress(Unavailable):
                if [
                    gpu.uuid for gpu in checks.probe(self, self.handle(BARE), wanted).gpus
                ] == wanted:
                    return host
        raise Unavailable("a container cannot be limited to one GPU")

    def close(self) -> None:
        with contextlib.suppress(*LOST):
            self._sweep(also_alive=set())

    def _sweep(self, also_alive: set[str]) -> None:
        """Removes this cache's containers, except those of a session that is alive."""
        ours = {"label": f"{OWNER_LABEL}={self._session.owner}"}
        found = self._api.containers(all=True, filters=ours)
        alive = self._session.others() | also_alive  # after the listing, which no newer one is in
        for each in found:
            # A container that the user started from one of our images has no session.
            if (session := each["Labels"].get(SESSION_LABEL)) and session not in alive:
                container.remove(self._api, each["Id"])

    def parts(self, lock: Lock) -> dict[str, int]:
        return {layer.key: layer.estimated_size for layer in self._images.layers(lock)}

    @engine_errors()
    def space_to_build(self, lock: Lock) -> int:
        missing = self._images.missing_layers(lock)
        # The wheels in the cache, the layers, and the engine's copy of the one being sent.
        sent = self._images.layers(lock) if self._uses_containerd else missing
        wheels = sum(unpacked_size(layer.pins) for layer in sent)
        sizes = [layer.estimated_size for layer in missing]
        return wheels + self._copies * sum(sizes) + max(sizes, default=0)

    @engine_errors()
    def stored(self) -> list[Stored]:
        return [
            Stored(tag, image.parts)
            for image in self._images.images()
            if image.owner == self._session.owner
            for tag in image.tags
            if tag.startswith(f"rlmatrix/{image.owner}:")
        ]

    @engine_errors()
    def remove(self, handle: str) -> None:
        self._api.remove_image(handle)

    def bytes_outside_cache(self) -> int:
        return self._copies * sum(
            {key: size for each in self.stored() for key, size in each.parts.items()}.values()
        )

    def free_bytes(self) -> int | None:
        present = filter(os.path.exists, self._folders)
        return min((shutil.disk_usage(folder).free for folder in present), default=None)

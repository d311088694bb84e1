"""Pushes a stack with a cell's files on top, through the local engine and the user's logins."""

import contextlib
import functools
import threading
from pathlib import Path
from typing import Any

from docker import APIClient
from docker.errors import APIError, DockerException

from rlmatrix.hosts import payload
from rlmatrix.hosts.containers import launcher as container
from rlmatrix.hosts.containers.engine import engine_errors
from rlmatrix.image import logins
from rlmatrix.image.builder import error_in
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import EngineFailed
from rlmatrix.model.request import Request
from rlmatrix.model.text import one_line
from rlmatrix.system import files, progress, tools


class Registry:
    """The repository that the cluster pulls its images from."""

    def __init__(self, api: APIClient, repository: str, labels: dict[str, str]) -> None:
        self._api = api
        self._repository = repository
        self._labels = labels
        self._pushed: dict[str, str] = {}
        self._lock = threading.Lock()
        self._digest_of = functools.cache(files.digest_of_files)  # of copies, which never change

    def image_for(self, handle: str, request: Request) -> str:
        """Push the stack with the cell's files, once, and return that image's name by digest.

        A pod cannot be handed files, and a ConfigMap holds only 1 MiB.
        """
        cell_files = payload.shared_files(request)
        paths = tuple((name, path) for name, path in cell_files.items() if isinstance(path, Path))
        key = digest(handle, self._digest_of(paths))  # the harness is the same all run
        with self._lock, engine_errors():
            if key not in self._pushed:
                tag = f"{handle.rpartition(':')[2][:110]}-{key}"
                with progress.activity(f"pushing {self._repository}:{tag}"):
                    self._pushed[key] = self._commit_and_push(handle, cell_files, tag)
            return self._pushed[key]

    def _commit_and_push(self, handle: str, cell_files: payload.Files, tag: str) -> str:
        with contextlib.ExitStack() as cleanup:
            # The client's proxy settings, with any password, would be committed into the image.
            options: dict[str, Any] = {"labels": self._labels, "use_config_proxy": False}
            container_id = self._api.create_container(handle, **options)["Id"]
            cleanup.callback(container.remove, self._api, container_id)
            container.put_files(self._api, container_id, cell_files)
            self._api.commit(container_id, self._repository, tag)
            cleanup.callback(self._untag, tag)
            try:
                return f"{self._repository}@{self._push(tag)}"
            except DockerException as error:
                raise EngineFailed(
                    f"cannot push to {self._repository}: {one_line(str(error))}. "
                    "`docker login` stores the credentials that rlmatrix uses."
                ) from None

    def _push(self, tag: str) -> str:
        """Push the tag, and return the image's digest in the registry."""
        login = logins.for_image(self._repository)
        replies = self._api.push(self._repository, tag, stream=True, auth_config=login, decode=True)
        for reply in replies:
            tools.raise_if_stopping()
            if error := error_in(reply):
                raise DockerException(error)
            status = reply.get("status", "")
            if status.startswith(f"{tag}: digest: "):
                return str(status.split()[2])
        raise DockerException("the engine named no digest")

    def _untag(self, tag: str) -> None:
        with contextlib.suppress(APIError):
            self._api.remove_image(f"{self._repository}:{tag}")

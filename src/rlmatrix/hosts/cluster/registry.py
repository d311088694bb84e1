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
    def __init__(self, api: APIClient, repository: str, labels: dict[str, str]) -> None:
        self._api, self._repository, self._labels = api, repository, labels
        self._pushed: dict[str, str] = {}
        self._lock = threading.Lock()
        self._digest_of = functools.cache(files.digest_of_files)  # of copies, which never change

    def image_for(self, handle: str, request: Request) -> str:
        """By digest. A pod cannot be handed files, and a ConfigMap holds only 1 MiB."""
        named = payload.shared_files(request)
        paths = tuple((name, each) for name, each in named.items() if isinstance(each, Path))
        key = digest(handle, self._digest_of(paths))  # the harness is the same all run
        with self._lock, engine_errors():
            if key not in self._pushed:
                tag = f"{handle.rpartition(':')[2][:110]}-{key}"
                with progress.activity(f"pushing {self._repository}:{tag}"):
                    self._pushed[key] = self._commit_and_push(handle, named, tag)
            return self._pushed[key]

    def _commit_and_push(self, handle: str, named: dict[str, Path | bytes], tag: str) -> str:
        with contextlib.ExitStack() as cleanup:
            # The client's proxy settings, with any password, would be committed into the image.
            options: dict[str, Any] = {"labels": self._labels, "use_config_proxy": False}
            made = self._api.create_container(handle, **options)["Id"]
            cleanup.callback(container.remove, self._api, made)
            container.put_files(self._api, made, named)
            self._api.commit(made, self._repository, tag)
            cleanup.callback(self._untag, tag)
            try:
                return f"{self._repository}@{self._push(tag)}"
            except DockerException as error:
                raise EngineFailed(
                    f"cannot push to {self._repository}: {one_line(str(error))}. "
                    "`docker login` stores the credentials that rlmatrix uses."
                ) from None

    def _push(self, tag: str) -> str:
        name, login = self._repository, logins.for_image(self._repository)
        for reply in self._api.push(name, tag, stream=True, auth_config=login, decode=True):
            tools.raise_if_stopping()
            if error := error_in(reply):
                raise DockerException(error)
            if (said := reply.get("status", "")).startswith(f"{tag}: digest: "):
                return str(said.split()[2])
        raise DockerException("the engine named no digest")

    def _untag(self, tag: str) -> None:
        with contextlib.suppress(APIError):
            self._api.remove_image(f"{self._repository}:{tag}")

"""The images that rlmatrix has in an engine, and the making of those that are missing."""

import contextlib
import contextvars
import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from docker import APIClient
from docker.errors import APIError, ImageNotFound

from rlmatrix.image import base, contents, tars
from rlmatrix.image.archive import Blob, image_archive
from rlmatrix.image.layers import Layer, layers_of
from rlmatrix.lock import foundation, python, torch_index
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.errors import Unavailable, raise_if_full
from rlmatrix.model.lock import Lock
from rlmatrix.model.text import gigabytes, one_line
from rlmatrix.plan.locks import name_of
from rlmatrix.system import logs, progress, tools
from rlmatrix.system.session import OWNER_LABEL, Session

_LAYERS_LABEL = "rlmatrix.layers"
_UNCHECKED = "-part"
_SLOW_TO_LOAD = 500_000_000


@dataclass(frozen=True)
class Image:
    """An image in the engine that has rlmatrix's labels."""

    id: str
    tags: list[str]
    parts: dict[str, int]  # each layer's key and size, from the bottom
    owner: str

    def shared_with(self, layers: Sequence[Layer]) -> int:
        """Return how many of these layers, from the bottom, the image has."""
        return sum(layer.key in self.parts for layer in layers)


def error_in(reply: dict[str, Any]) -> str | None:
    """Return the error that one message of the engine's stream reports, if any."""
    if error := reply.get("errorDetail", {}).get("message") or reply.get("error"):
        return str(error)
    text = reply.get("stream", "")  # containerd's store tells of unpacking only here
    return str(text) if "Error unpacking" in text else None


class ImageBuilder:
    """Builds images in one engine, and sends it only the layers that it lacks."""

    def __init__(self, api: APIClient, session: Session, source: MatrixFile) -> None:
        self._api = api
        self._session = session
        self._source = source
        self._mirrors = source.mirrors
        self._obtain_base = functools.cache(
            functools.partial(base.obtain, api, source, session.labels)
        )

    def with_foundation(self, lock: Lock) -> Lock:
        """Return the lock with the base and the Python build that its image stands on."""
        base_image = self._source.matrix.base_image
        return replace(
            lock,
            base=foundation.obtain_pinned(self._source, base_image, self._obtain_base),
            python_build=foundation.python_build(self._source, lock.stack.python),
        )

    def tag(self, lock: Lock) -> str:
        """Return the name of the lock's image.

        Each cache has its own repository, so that nobody evicts another user's images.
        """
        name = name_of(lock.stack) if lock.pins else f"py{lock.stack.python}"
        name = re.sub(r"[^\w.-]", "_", name)[:100]
        return f"rlmatrix/{self._session.owner}:{name}-{layers_of(lock)[-1].key[:10]}"

    def has(self, lock: Lock) -> bool:
        """Return whether the engine has the lock's image."""
        try:
            self._api.inspect_image(self.tag(lock))
        except ImageNotFound:
            return False
        return True

    def images(self) -> list[Image]:
        """Return the engine's images that rlmatrix has built, for any cache."""
        return [
            Image(
                id=image["Id"],
                tags=[tag.removeprefix("localhost/") for tag in image.get("RepoTags") or []],
                parts=json.loads(image["Labels"][_LAYERS_LABEL]),
                owner=image["Labels"].get(OWNER_LABEL, ""),
            )
            for image in self._api.images(filters={"label": _LAYERS_LABEL})
        ]

    def missing_layers(self, lock: Lock) -> list[Layer]:
        """Return the layers that a build would have to send."""
        layers = layers_of(lock)
        return layers[len(self._present(layers)) :]

    def prepare(self, lock: Lock) -> None:
        """Do the host's part of a build, which is to make the files of the missing layers."""
        for layer in self.missing_layers(lock):
            self._contents(layer, lock)

    def build(self, lock: Lock, check: Callable[[str], None]) -> None:
        """Build the lock's image, which gets its name only once `check` has accepted it."""
        tag = self.tag(lock)
        layers = layers_of(lock)
        with contextlib.ExitStack() as cleanup:
            try:
                unchecked = self._load_layer_by_layer(layers, lock, tag, cleanup)
            except _Refused:
                # An engine may want every layer, or have lost one since it was asked.
                progress.say("the engine refuses an image with layers left out; sending them all")
                blobs = [self._make_blob(layer, lock) for layer in layers]
                unchecked = self._load(layers, blobs, tag, cleanup)
            check(unchecked)
            repository, name = tag.split(":")
            self._api.tag(unchecked, repository, name)
        # A build that was killed leaves its parts, which this one may have built upon.
        for image in self.images():
            for other_tag in image.tags:
                if other_tag.startswith(tag + _UNCHECKED):
                    self._untag(other_tag)

    def _load_layer_by_layer(
        self, layers: list[Layer], lock: Lock, tag: str, cleanup: contextlib.ExitStack
    ) -> str:
        """Load the missing layers one at a time, and return the temporary tag of the whole.

        The host makes the next layers while the engine unpacks one on a single core.
        """
        present = self._present(layers)
        missing = layers[len(present) :]
        if not missing:
            return self._load(layers, present, tag, cleanup)
        context = contextvars.copy_context()  # which has the build's log

        def make_blob(layer: Layer) -> Blob:
            return context.run(self._make_blob, layer, lock)

        with tools.background_thread() as maker:
            for blob in maker.map(make_blob, missing):
                count = len(present) + 1
                message = f"loading layer {count} of {len(layers)} ({gigabytes(blob.size)})"
                logs.note(message, always=blob.size > _SLOW_TO_LOAD)
                image = self._load(layers[:count], [*present, blob], tag, cleanup)
                present.append(blob._replace(read=None))
        return image

    def _present(self, layers: Sequence[Layer]) -> list[Blob]:
        """Return the bottom layers that the engine has."""
        for image in sorted(self.images(), key=lambda image: -image.shared_with(layers)):
            try:
                digests = self._api.inspect_image(image.id)["RootFS"]["Layers"]
            except ImageNotFound:  # another cache's run has just removed it
                continue
            # A user's image that is built on one of ours has our label and more layers.
            digests_and_sizes = zip(digests, image.parts.values(), strict=False)
            blobs = [Blob(digest, size) for digest, size in digests_and_sizes]
            return blobs[: image.shared_with(layers)]
        return []

    def _load(
        self, layers: list[Layer], blobs: list[Blob], final_tag: str, cleanup: contextlib.ExitStack
    ) -> str:
        """Load an image of these layers, and return its tag, which lasts until `cleanup`."""
        tag = f"{final_tag}{_UNCHECKED}{len(layers)}"
        parts = {layer.key: blob.size for layer, blob in zip(layers, blobs, strict=True)}
        labels = {_LAYERS_LABEL: json.dumps(parts), OWNER_LABEL: self._session.owner}
        archive = image_archive(blobs, labels, tag)
        cleanup.callback(self._untag, tag)
        if refusal := self._send(archive):
            raise_if_full(refusal)
            raise _Refused(f"the engine refused the image: {one_line(refusal)}")
        return tag

    def _send(self, archive: Iterator[bytes]) -> str | None:
        """Send an image to the engine. Return why it was refused, or None if it was not."""
        try:
            replies = list(self._api.load_image(archive) or ())
        except APIError as error:
            return str(error.explanation)
        for reply in replies:
            if refusal := error_in(reply):
                return refusal
        return None

    def _untag(self, tag: str) -> None:
        with contextlib.suppress(APIError):
            self._api.remove_image(tag, force=True)

    def _make_blob(self, layer: Layer, lock: Lock) -> Blob:
        content = self._contents(layer, lock)
        if isinstance(content, Path):
            return Blob.of(lambda: tars.chunks_of(content))
        tar = tars.Tar(content)
        return Blob.of(lambda: iter(tar))

    def _contents(self, layer: Layer, lock: Lock) -> Path | dict[str, tars.Content]:
        """Return a layer's finished tar, or the files for one."""
        if layer.kind == "base":
            return base.layer_of(lock.base or "")
        interpreter = python.interpreter(lock.python_build or "", self._mirrors.conda)
        if layer.kind == "python":
            return contents.python_layer(interpreter, lock.stack.python)
        find_index = functools.partial(
            torch_index.url_for, layer.pins, self._mirrors.torch, lock.stack
        )
        return contents.package_layer(layer, interpreter, find_index)


class _Refused(Unavailable):
    """The engine did not take an image."""

"""The base layer: the base image's files as one tar."""

import contextlib
from pathlib import Path

from docker import APIClient
from docker.errors import APIError, ImageNotFound

from rlmatrix import files, paths, progress
from rlmatrix.errors import Unavailable
from rlmatrix.image import debian
from rlmatrix.matrix.model import DEFAULT_BASE
from rlmatrix.text import one_line


def base_layer(api: APIClient, image: str, debian_mirror: str, labels: dict[str, str]) -> Path:
    def fill(folder: Path) -> None:
        try:
            with progress.activity(f"fetching {image}"):
                _export(api, image, labels, folder / "layer.tar")
        except APIError as error:
            if image != DEFAULT_BASE:
                cause = one_line(str(error.explanation))
                raise Unavailable(f"could not pull the base image {image}: {cause}") from None
            with progress.activity("no registry answers; making the base from Debian's packages"):
                debian.bootstrap(debian_mirror, folder / "layer.tar")

    return files.make_once(paths.cache("base") / files.digest(image), fill) / "layer.tar"


def _export(api: APIClient, image: str, labels: dict[str, str], destination: Path) -> None:
    with contextlib.ExitStack() as cleanup:
        try:
            api.inspect_image(image)
        except ImageNotFound:
            api.pull(image)
            api.inspect_image(image)  # a pull that fails midway raises nothing
            cleanup.enter_context(contextlib.suppress(APIError))
            cleanup.callback(api.remove_image, image)
        container = api.create_container(image, ["true"], labels=labels)["Id"]
        cleanup.callback(api.remove_container, container, v=True)
        with destination.open("wb") as file:
            file.writelines(api.export(container))

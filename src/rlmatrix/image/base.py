"""The base layer: the base image's files as one tar, under a name for exactly those files."""

import contextlib
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

from docker import APIClient
from docker.errors import APIError, DockerException, ImageNotFound
from docker.utils import parse_repository_tag

from rlmatrix.image import debian, logins
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import DEFAULT_BASE
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.text import one_line
from rlmatrix.system import files, logs, paths, progress

Fetcher = Callable[[Path], str]  # writes the tar there, and returns its name


def layer_of(base: str) -> Path:
    """Return where the cache keeps the tar of the base that has this name."""
    return paths.cache("base") / digest(base) / "layer.tar"


def obtain(api: APIClient, source: MatrixFile, labels: dict[str, str], pin: str | None) -> str:
    """Put the pinned base into the cache, or else the nearest that can be had, and return its name.

    Trials record which it was.
    """
    if not pin:
        return _fetch(api, source, labels, pin="")
    if files.is_complete(layer_of(pin).parent):
        return pin

    def remember(folder: Path) -> None:
        (folder / "found").write_text(_fetch(api, source, labels, pin))

    # Once, since a pin that is gone stays gone, and what is built must run without a network.
    attempt = files.make_once(paths.cache("base") / f"for-{digest(pin)}", remember)
    base = (attempt / "found").read_text()
    if base != pin:
        progress.say(
            f"the pinned base ({pin}) could not be had, so trials run on {base}. "
            "`rlmatrix lock --upgrade` drops the pin, and after `rlmatrix clean` it is tried again."
        )
    return base


def _fetch(api: APIClient, source: MatrixFile, labels: dict[str, str], pin: str) -> str:
    with (
        logs.step(f"fetching {source.matrix.base_image}"),
        tempfile.TemporaryDirectory(dir=paths.cache("base")) as scratch,
    ):
        tar = Path(scratch, "layer.tar")
        base = _try_in_turn(_fetchers(api, source, labels, pin), tar)

        def fill(folder: Path) -> None:
            tar.rename(folder / tar.name)

        files.make_once(layer_of(base).parent, fill)
    return base


def _fetchers(
    api: APIClient, source: MatrixFile, labels: dict[str, str], pin: str
) -> list[Fetcher]:
    """Return the ways to get the base, beginning with the one that could give the pinned files."""
    image = source.matrix.base_image
    pulls: list[Fetcher] = []
    if pin.startswith("sha256:"):
        repository, _ = parse_repository_tag(image)
        pulls.append(functools.partial(_export, api, f"{repository}@{pin}", labels))
    pulls.append(functools.partial(_export, api, image, labels))
    if image != DEFAULT_BASE:
        return pulls
    bootstrap = functools.partial(debian.bootstrap, source.mirrors.debian)
    if pin.startswith(debian.PREFIX):
        return [bootstrap, *pulls]
    return [*pulls, bootstrap]


def _try_in_turn(fetchers: list[Fetcher], destination: Path) -> str:
    refusals = []
    for fetch in fetchers:
        try:
            return fetch(destination)
        except Unavailable as refusal:
            logs.note(str(refusal))
            refusals.append(str(refusal))
    raise Unavailable("; ".join(refusals))


def _export(api: APIClient, image: str, labels: dict[str, str], destination: Path) -> str:
    """Write an image's files as a tar, and return their name. An image pulled for it is removed."""
    with contextlib.ExitStack() as cleanup:
        try:
            try:
                facts = api.inspect_image(image)
            except ImageNotFound:
                api.pull(image, auth_config=logins.for_image(image))
                facts = api.inspect_image(image)  # a pull that fails midway raises nothing
                cleanup.enter_context(contextlib.suppress(APIError))
                cleanup.callback(api.remove_image, image)
        except DockerException as error:
            cause = one_line(str(getattr(error, "explanation", error)))
            raise Unavailable(f"could not pull the base image {image}: {cause}") from None
        container = api.create_container(image, ["true"], labels=labels)["Id"]
        cleanup.callback(api.remove_container, container, v=True)
        with destination.open("wb") as file:
            file.writelines(api.export(container))
    # Only a registry's digest can be pulled again.
    if references := facts.get("RepoDigests"):
        return str(references[0].partition("@")[2])
    return f"local:{facts['Id']}"

"""Locks a scenario's `requires` on top of a stack.

What comes from the index is stored, with the commit or the hash of each URL. The user's own
folders and wheels are taken as they are now.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from rlmatrix.lock import checkout, compiling, resolve, uv, wheels
from rlmatrix.lock.solver import Preferences
from rlmatrix.matrix import requirements
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.requirements import Direct
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.model.stack import CORE_PACKAGES
from rlmatrix.plan import projects
from rlmatrix.system import downloads, git, paths

_AXES_THAT_TAKE_A_SOURCE = CORE_PACKAGES[:2]


class Extras:
    """The packages that a scenario requires, on one stack. `key` names their stored lock."""

    def __init__(self, lock: Lock, requires: Sequence[str], source: MatrixFile) -> None:
        self._lock = lock
        self._source = source
        self._from_index: list[str] = []
        self._remote: list[Direct] = []
        local: list[Direct] = []
        for requirement in requires:
            direct = requirements.direct(requirement)
            if direct is None:
                self._from_index.append(requirement)
            elif direct.is_remote:
                self._remote.append(direct)
            else:
                local.append(direct)
        self._local_wheels = {direct: self._wheel_from_disk(direct) for direct in local}
        needs = [wheels.needs_of(wheel) for wheel in self._local_wheels.values()]
        self.key = digest(lock.stored.digest, sorted(requires), *needs)

    def resolve(self, *, refresh: bool) -> Lock:
        """Return the lock to store: the stack's pins, and the extras that come from the index."""
        revisions: dict[str, str] = {}
        direct_wheels = self._direct_wheels(revisions)
        pins = resolve.add_requirements(
            self._lock,
            self._from_index,
            [_requirement_for(direct, wheel) for direct, wheel in direct_wheels.items()],
            self._source.mirrors.torch,
            Preferences(refresh=refresh),
        )
        direct_names = {wheels.pin_of(wheel).name for wheel in direct_wheels.values()}
        stored_pins = list(self._lock.pins)
        for pin in pins:
            # One that is built here has another hash on each machine, so only its name is stored.
            if pin.name in direct_names:
                revisions[pin.name] = "direct"
            else:
                stored_pins.append(pin)
        return Lock(self._lock.stack, tuple(stored_pins), revisions=tuple(revisions.items()))

    def complete(self, stored: Lock) -> Lock:
        """Return the stack's lock with the stored extras, and with pins for the direct ones."""
        revisions = dict(stored.revisions)
        extra_pins = {pin.name: pin for pin in stored.pins if pin.extra}
        for direct, wheel in self._direct_wheels(revisions).items():
            pin = wheels.pin_of(wheel)
            if pin.name not in revisions:  # its marker rules it out
                continue
            is_folder = not direct.is_remote and not direct.is_wheel
            extra_pins[pin.name] = replace(
                pin, extra=True, origin="folder" if is_folder else "wheel"
            )
        return replace(self._lock, pins=(*self._lock.pins, *extra_pins.values()))

    def _direct_wheels(self, revisions: dict[str, str]) -> dict[Direct, Path]:
        """Return a wheel for each path and URL. A URL that `revisions` lacks is added to it."""
        direct_wheels = dict(self._local_wheels)
        for direct in self._remote:
            if direct.is_wheel:
                direct_wheels[direct] = _download_wheel(direct, revisions)
            else:
                direct_wheels[direct] = self._wheel_from_git(direct, revisions)
        in_the_stack = {pin.name for pin in self._lock.pins}
        for direct, wheel in direct_wheels.items():
            name = wheels.pin_of(wheel).name
            if name in in_the_stack:
                message = f"{direct.place} is {name}, which is the stack's own"
                if name in _AXES_THAT_TAKE_A_SOURCE:
                    message += f"; give it as the `{name}` axis"
                raise Unavailable(message, "broken")
        return direct_wheels

    def _wheel_from_disk(self, direct: Direct) -> Path:
        path = paths.source_folder(direct.place, self._source.folder).resolve()
        if direct.is_wheel:
            return wheels.keep(path.name, path.read_bytes())
        project = checkout.Checkout(path, projects.files_in(path, self._source), revision="")
        return self._build(direct, project, project.digest_of(project.names))

    def _wheel_from_git(self, direct: Direct, revisions: dict[str, str]) -> Path:
        """Build the commit that `revisions` has. Without one, add the one that the URL names."""
        key = digest(direct.place)
        url, ref = git.url_and_ref(direct.place)
        repository = git.Repository(url)
        commit = repository.commit(revisions.get(key, ref))
        revisions[key] = commit
        project = checkout.at_commit(repository, commit, direct.subdirectory)
        return self._build(direct, project, digest(commit, direct.subdirectory))

    def _build(self, direct: Direct, project: checkout.Checkout, key: str) -> Path:
        name = f"the project in {direct.place}"
        wheel = compiling.build_wheel(name, project, key, self._lock, self._source, sees_git=True)
        return wheels.pack(wheel, wheels.members_of(wheel))


def _download_wheel(direct: Direct, revisions: dict[str, str]) -> Path:
    """Return the wheel whose hash `revisions` has. Without one, add that of the URL's wheel."""
    key = digest(direct.place)
    url, _, sha256_in_url = direct.place.partition("#sha256=")
    name = Path(unquote(url)).name
    sha256 = revisions.get(key, sha256_in_url)
    if sha256 and (uv.wheel_folder(sha256) / name).exists():
        wheel = uv.wheel_folder(sha256) / name
    else:
        wheel = wheels.keep(name, downloads.fetch(url, name, sha256))
    revisions[key] = wheel.parent.name
    return wheel


def _requirement_for(direct: Direct, wheel: Path) -> str:
    requirement = f"{wheels.pin_of(wheel).name}{direct.extras} @ {wheel.as_uri()}"
    if direct.marker:
        requirement += f" ; {direct.marker}"
    return requirement

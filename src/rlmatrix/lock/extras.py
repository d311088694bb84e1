"""Locks a scenario's `requires` on top of a stack.

What comes from the index is stored, with the commit or the hash of each URL. The user's own
folders and wheels are taken as they are now.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from rlmatrix.lock import checkout, compiling, resolve, uv, wheels
from rlmatrix.lock.solver import Leaning
from rlmatrix.matrix import requirements
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.requirements import Direct
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock
from rlmatrix.model.stack import CORE_PACKAGES
from rlmatrix.plan import projects
from rlmatrix.system import downloads, git, paths


class Extras:
    def __init__(self, stack: Lock, requires: Sequence[str], source: MatrixFile) -> None:
        self._stack, self._source = stack, source
        self._named = [each for each in requires if not requirements.direct(each)]
        direct = [*filter(None, map(requirements.direct, requires))]
        self._remote = [each for each in direct if each.is_remote]
        self._local = {each: self._from_disk(each) for each in direct if not each.is_remote}
        needs = map(wheels.needs_of, self._local.values())
        self.key = digest(stack.stored.digest, sorted(requires), *needs)

    def resolve(self, anew: bool) -> Lock:
        revisions: dict[str, str] = {}
        given = self._wheels(revisions)
        direct = [
            f"{wheels.pin_of(wheel).name}{each.extras} @ {wheel.as_uri()}"
            + f" ; {each.marker}" * bool(each.marker)
            for each, wheel in given.items()
        ]
        mirror, leaning = self._source.mirrors.torch, Leaning(asks_anew=anew)
        pins = resolve.add_requirements(self._stack, self._named, direct, mirror, leaning)
        # One that is built here has another hash on each machine, so only its name is stored.
        names = {wheels.pin_of(each).name for each in given.values()}
        revisions |= {pin.name: "direct" for pin in pins if pin.name in names}
        indexed = (pin for pin in pins if pin.name not in names)
        stack = self._stack
        return Lock(stack.stack, (*stack.pins, *indexed), revisions=(*revisions.items(),))

    def completing(self, stored: Lock) -> Lock:
        revisions, pins = dict(stored.revisions), {e.name: e for e in stored.pins if e.extra}
        for each, wheel in self._wheels(revisions).items():
            if (pin := wheels.pin_of(wheel)).name in revisions:  # or its marker rules it out
                is_folder = not each.is_remote and not each.is_wheel
                pins[pin.name] = replace(pin, extra=True, origin="folder" if is_folder else "wheel")
        return replace(self._stack, pins=(*self._stack.pins, *pins.values()))

    def _wheels(self, revisions: dict[str, str]) -> Mapping[Direct, Path]:
        found = {**self._local, **{each: self._from_url(each, revisions) for each in self._remote}}
        own = {pin.name for pin in self._stack.pins}
        for each, wheel in found.items():
            if (name := wheels.pin_of(wheel).name) in own:
                hint = f"; give it as the `{name}` axis" * (name in CORE_PACKAGES[:2])
                raise Unavailable(
                    f"{each.place} is {name}, which is the stack's own{hint}", "broken"
                )
        return found

    def _from_disk(self, given: Direct) -> Path:
        path = paths.source_folder(given.place, self._source.folder).resolve()
        if given.is_wheel:
            return wheels.keep(path.name, path.read_bytes())
        files = checkout.Checkout(path, projects.files_in(path, self._source), "")
        return self._built(given, files, files.digest_of(files.names))

    def _from_url(self, given: Direct, revisions: dict[str, str]) -> Path:
        """At its revision, which is added to these if it has none yet."""
        key = digest(given.place)
        if not given.is_wheel:
            url, ref = git.url_and_ref(given.place)
            repository = git.Repository(url)
            commit = revisions[key] = repository.commit(revisions.get(key, ref))
            files = checkout.at_commit(repository, commit, given.subdirectory)
            return self._built(given, files, digest(commit, given.subdirectory))
        url, _, asked = given.place.partition("#sha256=")
        name, sha256 = Path(unquote(url)).name, revisions.get(key, asked)
        if not sha256 or not (wheel := uv.built_wheels(sha256) / name).exists():
            wheel = wheels.keep(name, downloads.fetch(url, name, sha256))
        revisions[key] = wheel.parent.name
        return wheel

    def _built(self, given: Direct, files: checkout.Checkout, key: str) -> Path:
        name = f"the project in {given.place}"
        wheel = compiling.wheel_of(name, files, key, self._stack, self._source, sees_git=True)
        return wheels.packed(wheel, wheels.members_of(wheel))

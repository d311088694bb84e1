"""The store that is a Docker engine: an image for each stack."""

from typing import NamedTuple

from rlmatrix.hosts import identity
from rlmatrix.hosts.containers.engine import Engine, engine_errors
from rlmatrix.hosts.host import Launcher, Store, Stored
from rlmatrix.image.builder import ImageBuilder
from rlmatrix.image.layers import layers_of, unpacked_size
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.lock import Lock
from rlmatrix.model.stack import Stack
from rlmatrix.system import logs, paths
from rlmatrix.system.session import Session, building


class _Space(NamedTuple):
    """The bytes that a build needs."""

    in_cache: int  # for the wheels
    in_engine: int  # for the layers, and a copy of the one being sent


class ImageStore(Store):
    """Keeps stacks as images, which `checker` imports once they are built. A handle is a tag."""

    def __init__(
        self, engine: Engine, checker: Launcher, session: Session, source: MatrixFile
    ) -> None:
        self._engine = engine
        self._checker = checker
        self._owner = session.owner
        self._builder = ImageBuilder(engine.api, session, source)
        # That store keeps each layer as it came and unpacked, and outside Docker's own folder.
        uses_containerd = "io.containerd.snapshotter" in str(engine.info.get("DriverStatus"))
        self.copies_of_a_layer = 2 if uses_containerd else 1
        self._folders = [engine.info.get("DockerRootDir", "")]
        if uses_containerd:
            self._folders.append("/var/lib/containerd")

    @engine_errors()
    def with_foundation(self, lock: Lock) -> Lock:
        return self._builder.with_foundation(lock)

    def handle(self, lock: Lock) -> str:
        return self._builder.tag(lock.stored)

    @engine_errors()
    def has(self, lock: Lock) -> bool:
        return self._builder.has(lock.stored)

    @engine_errors()
    def prepare(self, lock: Lock) -> None:
        self._builder.prepare(lock.stored)

    @engine_errors()
    def build(self, lock: Lock) -> None:
        self._builder.build(lock.stored, lambda image: identity.verify(self._checker, image, lock))

    @engine_errors()
    def extension_error(self, lock: Lock) -> str | None:
        return identity.extension_error(self._checker, self.handle(lock), lock)

    def bare(self) -> str:
        lock = self.with_foundation(Lock(Stack({"python": "3.11"}), ()))
        if not self.has(lock):
            with building():
                if not self.has(lock):  # another run may have built it meanwhile
                    with logs.step("building an image to probe with"):
                        self.build(lock)
        return self.handle(lock)

    def parts(self, lock: Lock) -> dict[str, int]:
        return {layer.key: layer.estimated_size for layer in layers_of(lock.stored)}

    def space_to_build(self, lock: Lock) -> int:
        space = self._space_for(lock)
        return space.in_cache + space.in_engine

    def space_on_another_disk(self, lock: Lock) -> int:
        space = self._space_for(lock)
        return space.in_engine if self._engine.is_apart_from(paths.cache(), self._folders) else 0

    @engine_errors()
    def _space_for(self, lock: Lock) -> _Space:
        missing = self._builder.missing_layers(lock.stored)
        sizes = [layer.estimated_size for layer in missing]
        return _Space(
            in_cache=sum(unpacked_size(layer.pins) for layer in missing),
            in_engine=self.copies_of_a_layer * sum(sizes) + max(sizes, default=0),
        )

    def space_outside_cache(self) -> tuple[int, int | None]:
        sizes = {key: size for image in self.stored() for key, size in image.parts.items()}
        free = min(self._engine.free_bytes(self._folders), default=None)
        return self.copies_of_a_layer * sum(sizes.values()), free

    @engine_errors()
    def stored(self) -> list[Stored]:
        return [
            Stored(tag, image.parts)
            for image in self._builder.images()
            if image.owner == self._owner
            for tag in image.tags
            if tag.startswith(f"rlmatrix/{image.owner}:")
        ]

    @engine_errors()
    def remove(self, handle: str) -> None:
        self._engine.api.remove_image(handle)

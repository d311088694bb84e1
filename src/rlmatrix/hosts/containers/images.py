"""The store that is a Docker engine: an image for each stack."""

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


class ImageStore(Store):
    def __init__(self, engine: Engine, checker: Launcher, session: Session, source: MatrixFile):
        self._engine, self._checker, self._owner = engine, checker, session.owner
        self._builder = ImageBuilder(engine.api, session, source)
        # That store keeps each layer as it came and unpacked, and outside Docker's own folder.
        uses_containerd = "io.containerd.snapshotter" in str(engine.info.get("DriverStatus"))
        self.copies_of_a_layer = 2 if uses_containerd else 1
        self._folders = [engine.info.get("DockerRootDir", "")]
        self._folders += ["/var/lib/containerd"] * uses_containerd

    @engine_errors()
    def ground(self, lock: Lock) -> Lock:
        return self._builder.ground(lock)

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
        lock = self.ground(Lock(Stack({"python": "3.11"}), ()))
        if not self.has(lock):
            with building():
                if not self.has(lock):
                    with logs.step("building an image to probe with"):
                        self.build(lock)
        return self.handle(lock)

    def parts(self, lock: Lock) -> dict[str, int]:
        return {layer.key: layer.estimated_size for layer in layers_of(lock.stored)}

    def space_to_build(self, lock: Lock) -> int:
        return sum(self._space_for(lock))

    def space_on_another_disk(self, lock: Lock) -> int:
        return self._space_for(lock)[1] * self._engine.is_apart_from(paths.cache(), self._folders)

    @engine_errors()
    def _space_for(self, lock: Lock) -> tuple[int, int]:
        """In the cache, the wheels; in the engine, the layers and a copy of the one being sent."""
        missing = self._builder.missing_layers(lock.stored)
        sizes = [layer.estimated_size for layer in missing]
        wheels = sum(unpacked_size(layer.pins) for layer in missing)
        return wheels, self.copies_of_a_layer * sum(sizes) + max(sizes, default=0)

    def space_outside_cache(self) -> tuple[int, int | None]:
        sizes = {key: size for each in self.stored() for key, size in each.parts.items()}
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

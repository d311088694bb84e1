"""An image as the stream that `docker load` reads.

It is an OCI layout, which containerd's store reads, with the manifest.json that the classic store
reads. Both allow a layer that the store has to be named and left out.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rlmatrix.image import tars
from rlmatrix.lock import python

_ENV = [f"PATH={python.PREFIX}/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"]


class Blob(NamedTuple):
    """A layer or a document of an image."""

    digest: str
    size: int
    read: Callable[[], Iterable[bytes]] | None = None  # None for one that the engine has

    @classmethod
    def of(cls, read: Callable[[], Iterable[bytes]]) -> "Blob":
        """Read the content once, to learn its digest and its size."""
        sha256 = hashlib.sha256()
        size = 0
        for piece in read():
            sha256.update(piece)
            size += len(piece)
        return cls(f"sha256:{sha256.hexdigest()}", size, read)

    @property
    def path(self) -> str:
        return f"blobs/{self.digest.replace(':', '/')}"

    def descriptor(self, kind: str) -> dict[str, object]:
        """Return the OCI descriptor by which another document refers to this blob."""
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": self.digest, "size": self.size}


def image_archive(layers: Sequence[Blob], labels: dict[str, str], tag: str) -> Iterator[bytes]:
    """Yield the pieces of an image's archive. A layer that has no `read` is only named."""
    config = _json_blob(
        architecture="amd64",
        os="linux",
        config={"Env": _ENV, "Cmd": ["python"], "Labels": labels},
        rootfs={"type": "layers", "diff_ids": [layer.digest for layer in layers]},
        history=[{"created_by": "rlmatrix"} for _ in layers],
    )
    manifest = _json_blob(
        schemaVersion=2,
        mediaType="application/vnd.oci.image.manifest.v1+json",
        config=config.descriptor("config.v1+json"),
        layers=[layer.descriptor("layer.v1.tar") for layer in layers],
    )
    for blob in (*layers, config, manifest):
        if blob.read:
            yield tars.header(blob.path, blob.size)
            yield from blob.read()
            if padding := tars.padding(blob.size):
                yield padding
    # containerd finds an image only by its full name. Nothing is asked of that registry.
    annotations = {"io.containerd.image.name": f"docker.io/{tag}"}
    entry = {**manifest.descriptor("manifest.v1+json"), "annotations": annotations}
    paths = [layer.path for layer in layers]
    documents = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "manifests": [entry]},
        "manifest.json": [{"Config": config.path, "RepoTags": [tag], "Layers": paths}],
    }
    yield from tars.Tar({name: json.dumps(value).encode() for name, value in documents.items()})


def _json_blob(**fields: object) -> Blob:
    return Blob.of(lambda: [json.dumps(fields).encode()])

"""An image as the stream that `docker load` reads."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence

from rlmatrix.image import tars
from rlmatrix.lock import python

SizedStream = tuple[int, Iterable[bytes]]
_ENV = [f"PATH={python.PREFIX}/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"]


def image_archive(
    present: Sequence[str], missing: Sequence[SizedStream], labels: dict[str, str], tag: str
) -> Iterator[bytes]:
    """Layers that the engine has are named but not sent. The rest are hashed as they go out."""
    digests = list(present)
    for size, stream in missing:
        yield tars.header(f"{len(digests)}.tar", size)
        total = hashlib.sha256()
        for piece in stream:
            total.update(piece)
            yield piece
        if padding := tars.padding(size):
            yield padding
        digests.append(f"sha256:{total.hexdigest()}")
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": _ENV, "Cmd": ["python"], "Labels": labels},
        "rootfs": {"type": "layers", "diff_ids": digests},
        "history": [{"created_by": "rlmatrix"} for _ in digests],
    }
    names = [f"{index}.tar" for index in range(len(digests))]
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    documents = {"config.json": config, "manifest.json": manifest}
    yield from tars.Tar({name: json.dumps(each).encode() for name, each in documents.items()})

"""What a stack may inherit of LD_LIBRARY_PATH, which the loader searches before its wheels."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path

from rlmatrix.model.digest import digest
from rlmatrix.system import files, paths

_OF_THE_DRIVER = ("libcuda.so*", "libcudadebugger.so*", "libdxcore.so", "lib*nvidia*.so*")
_OF_A_STACK = (
    "libcudart* libcublas* libcudnn* libcufft* libcufile* libcupti* libcurand* libcusolver* "
    "libcusparse* libnccl* libnvJitLink* libnvrtc* libnvshmem* libnvToolsExt* libtorch* libc10*"
).split()


def inherited(value: str) -> str:
    """Return the path without the libraries that would take the place of a stack's own.

    Other folders stay, since the driver or a cluster's Python may be found only there.
    """
    folders = [Path(entry) for entry in value.split(":") if os.path.isabs(entry)]
    parts = [_harmless_part(folder) for folder in folders]
    return ":".join(str(part) for part in parts if part)


def _harmless_part(folder: Path) -> Path | None:
    """Return the folder itself, a folder of links to only the driver in it, or None."""
    try:
        names = os.listdir(folder)
    except OSError:
        return None
    # A libcuda without NVML beside it is a stub, or the one for forward compatibility.
    has_driver = "libnvidia-ml.so.1" in names
    if _matching(names, _OF_A_STACK):
        return _links_to(folder, _matching(names, _OF_THE_DRIVER)) if has_driver else None
    if "libcuda.so.1" in names and not has_driver:
        return None
    return folder


def _matching(names: list[str], patterns: Sequence[str]) -> list[str]:
    return sorted({name for pattern in patterns for name in fnmatch.filter(names, pattern)})


def _links_to(folder: Path, names: list[str]) -> Path:
    def fill(links: Path) -> None:
        for name in names:
            (links / name).symlink_to(folder / name)

    return files.make_once(paths.cache("drivers") / digest(str(folder), names), fill)

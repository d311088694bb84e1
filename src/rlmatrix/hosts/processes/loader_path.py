"""What a stack may inherit of LD_LIBRARY_PATH, which the loader searches before its wheels."""

import fnmatch
import os
from pathlib import Path

from rlmatrix.model.digest import digest
from rlmatrix.system import files, paths

_OF_THE_DRIVER = ("libcuda.so*", "libcudadebugger.so*", "libdxcore.so", "lib*nvidia*.so*")
_OF_A_STACK = (
    "libcudart* libcublas* libcudnn* libcufft* libcufile* libcupti* libcurand* libcusolver* "
    "libcusparse* libnccl* libnvJitLink* libnvrtc* libnvshmem* libnvToolsExt* libtorch* libc10*"
).split()


def inherited(value: str) -> str:
    """Other folders stay, since the driver or a cluster's Python may be found only there."""
    folders = filter(os.path.isabs, value.split(":"))
    return ":".join(str(kept) for each in folders if (kept := _harmless_part(Path(each))))


def _harmless_part(folder: Path) -> Path | None:
    try:
        names = os.listdir(folder)
    except OSError:
        return None
    # A libcuda without NVML beside it is a stub, or the one for forward compatibility.
    has_driver = "libnvidia-ml.so.1" in names
    if not _matching(names, *_OF_A_STACK):
        return folder if has_driver or "libcuda.so.1" not in names else None
    return _links_to(folder, _matching(names, *_OF_THE_DRIVER)) if has_driver else None


def _matching(names: list[str], *patterns: str) -> list[str]:
    return sorted({name for pattern in patterns for name in fnmatch.filter(names, pattern)})


def _links_to(folder: Path, names: list[str]) -> Path:
    def fill(links: Path) -> None:
        for name in names:
            (links / name).symlink_to(folder / name)

    return files.make_once(paths.cache("drivers") / digest(str(folder), names), fill)

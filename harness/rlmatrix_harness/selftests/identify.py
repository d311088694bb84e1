"""Reports which stack this really is, by importing it."""

import gc
import importlib.metadata
import json
import os
import sys
from urllib.parse import unquote, urlsplit

from rlmatrix_harness import events


def _extension_error() -> str | None:
    """Return why torchrl's C++ extension does not load, or None if it does.

    Collectors do not use it, and from torchrl 0.10 nothing warns that it did not load.
    """
    try:
        importlib.import_module("torchrl._torchrl")
    except ImportError as error:
        return str(error)
    return None


def _editable_folders() -> list[str]:
    """Return the projects that are installed in place, whose edits change no version."""
    folders = []
    for package in importlib.metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folders.append(unquote(urlsplit(origin["url"]).path))
    return sorted(folders)


def _cuda_variant(version: str | None) -> str:
    """Return the name of torch's build for a CUDA version, such as cu126 for 12.6."""
    if not version:
        return "cpu"
    return "cu" + "".join(version.split(".")[:2])


def _report() -> None:
    import torch
    import torchrl.collectors  # noqa: F401  (a mismatched tensordict fails here)

    packages = importlib.metadata.distributions()
    events.fact(
        stack={
            "torch": torch.__version__.partition("+")[0],
            "cuda": _cuda_variant(torch.version.cuda),
            "torchrl": importlib.metadata.version("torchrl"),
            "tensordict": importlib.metadata.version("tensordict"),
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        },
        installed=sorted(f"{package.name}=={package.version}" for package in packages),
        editable=_editable_folders(),
        extension_error=_extension_error(),
    )


# This check is most of a small build. A quarter of it would go to searching torch's objects for
# garbage, and to taking them apart at the exit.
gc.disable()
_report()
os._exit(0)

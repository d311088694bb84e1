"""Reports which stack this really is, by importing it."""

import importlib.metadata
import sys

import torch
import torchrl.collectors  # noqa: F401  (a mismatched tensordict fails here)

from rlmatrix_harness import events


def _extension_loads() -> bool:
    """Information only: collectors do not use it."""
    try:
        importlib.import_module("torchrl._torchrl")
    except ImportError:
        return False
    return True


cuda = torch.version.cuda
events.fact(
    stack={
        "torch": torch.__version__.partition("+")[0],
        "cuda": "cu" + "".join(cuda.split(".")[:2]) if cuda else "cpu",
        "torchrl": importlib.metadata.version("torchrl"),
        "tensordict": importlib.metadata.version("tensordict"),
        "python": "{}.{}".format(*sys.version_info),
    },
    installed=sorted(f"{each.name}=={each.version}" for each in importlib.metadata.distributions()),
    torchrl_extension_loads=_extension_loads(),
)

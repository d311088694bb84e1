"""Pauses the garbage collector while torch is imported, where it takes a fifth of the time.

Only the built-in scenarios ask for it. A user's program runs as it would without rlmatrix.
"""

import contextlib
import gc
from collections.abc import Iterator
from types import ModuleType

from rlmatrix_harness.hooks.imports import around_import

VARIABLE = "RLMATRIX_QUICK_IMPORTS"


def install() -> None:
    for name in ("torch", "tensordict", "torchrl"):
        around_import(name, _without_collections)


@contextlib.contextmanager
def _without_collections(_module: ModuleType) -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

"""PyTorch's own index, which has the CUDA variants that PyPI lacks."""

import functools
from collections.abc import Sequence

import requests

from rlmatrix import downloads
from rlmatrix.errors import Unavailable
from rlmatrix.lock.lockfile import Pin
from rlmatrix.plan import catalog
from rlmatrix.stack import Stack


def is_needed_for(wanted: Stack) -> bool:
    """False also for a torch that the catalog does not know, which is tried on PyPI first."""
    on_pypi = catalog.series("torch", wanted.torch).pypi
    return on_pypi is not None and wanted.cuda not in ("pypi", on_pypi)


def url_for(pins: Sequence[Pin], mirror: str, cuda: str) -> str | None:
    return require(mirror, cuda) if any(pin.needs_torch_index for pin in pins) else None


def require(mirror: str, cuda: str) -> str:
    """Asked first, because uv reports a network fault as a version that does not exist."""
    if fault := _fault(mirror):
        raise Unavailable(f"PyTorch's index is unreachable ({fault}); see `mirrors.torch`")
    return f"{mirror.rstrip('/')}/{cuda}"


@functools.cache
def _fault(mirror: str) -> str | None:
    try:
        status = (
            downloads.session().get(f"{mirror.rstrip('/')}/", timeout=5, stream=True).status_code
        )
    except requests.RequestException as error:
        return downloads.describe(error)
    return f"HTTP {status}" if status in (401, 407) or status >= 500 else None

"""PyTorch's own index, which has the nightlies and the variants that PyPI lacks."""

import functools
from collections.abc import Sequence

import requests

from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import TRITONS, Pin
from rlmatrix.model.stack import Stack
from rlmatrix.plan import catalog
from rlmatrix.system import downloads


def is_needed_for(wanted: Stack) -> bool:
    """False also for a torch that the catalog does not know, which is tried on PyPI first."""
    on_pypi = catalog.series("torch", wanted.torch).pypi
    is_another_variant = on_pypi is not None and wanted.cuda not in ("pypi", on_pypi)
    return is_another_variant or wanted.is_nightly or not wanted.has_cuda


def address(mirror: str, stack: Stack) -> str:
    return f"{mirror.rstrip('/')}/{'nightly/' * stack.is_nightly}{stack.cuda}"


def url_for(pins: Sequence[Pin], mirror: str, stack: Stack) -> str | None:
    if not any(pin.needs_torch_index for pin in pins):
        return None
    require(mirror)
    return address(mirror, stack)


def require(mirror: str) -> None:
    """Asked first, because uv reports a network fault as a version that does not exist."""
    status = _answer(f"{mirror.rstrip('/')}/")
    if isinstance(status, str) or status in (401, 407) or status >= 500:
        fault = status if isinstance(status, str) else f"HTTP {status}"
        raise Unavailable(f"PyTorch's index is unreachable ({fault}); see `mirrors.torch`")


def triton_pages(index: str) -> list[str]:
    """Only those that there are, since uv stops at a missing one."""
    return [page for name in TRITONS if _answer(page := f"{index}/{name}/") == 200]


@functools.cache
def _answer(url: str) -> int | str:
    """The status, or why there is none."""
    try:
        return downloads.session().get(url, timeout=5, stream=True).status_code
    except requests.RequestException as error:
        return downloads.describe(error)

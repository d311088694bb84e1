"""PyTorch's own index, which has the nightlies and the variants that PyPI lacks."""

import functools
import re
from collections.abc import Sequence
from urllib.parse import urljoin, urlsplit

import requests

from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import TRITONS, Pin
from rlmatrix.model.stack import Stack
from rlmatrix.plan import catalog
from rlmatrix.system import downloads, progress


def is_needed_for(wanted: Stack) -> bool:
    """Return whether PyPI is known to lack the stack's torch.

    A torch that the catalog does not know is tried on PyPI first.
    """
    on_pypi = catalog.series("torch", wanted.torch).pypi
    is_another_variant = on_pypi is not None and wanted.cuda not in ("pypi", on_pypi)
    return is_another_variant or wanted.is_nightly or not wanted.has_cuda


def address(mirror: str, stack: Stack) -> str:
    """Return the URL of the index that has the stack's variant of torch."""
    root = mirror.rstrip("/")
    if stack.is_nightly:
        return f"{root}/nightly/{stack.cuda}"
    return f"{root}/{stack.cuda}"


def url_for(pins: Sequence[Pin], mirror: str, stack: Stack) -> str | None:
    """Return the index's URL once it has answered, or None if no pin comes from there."""
    if not any(pin.needs_torch_index for pin in pins):
        return None
    require_reachable(mirror, stack)
    return address(mirror, stack)


def require_reachable(mirror: str, stack: Stack) -> None:
    """Raise Unavailable unless the index and the host of its wheels can be reached.

    This comes before uv, which reports a network fault as a version that does not exist.
    """
    if fault := _fault(f"{mirror.rstrip('/')}/", refusals=(401, 407)):
        raise Unavailable(f"PyTorch's index is unreachable ({fault}); see `mirrors.torch`")
    wheel = _wheel_elsewhere(f"{address(mirror, stack)}/torch/", stack.torch)
    if not wheel:
        return
    # A 401 is left to uv, which may have a login for that host.
    if fault := _fault(wheel, refusals=(403, 407)):
        # Only here, since the error goes into results that get published.
        progress.say(f"torch's wheels are on {urlsplit(wheel).hostname}, which must be reachable")
        raise Unavailable(
            f"PyTorch's index answers, but the host of its wheels does not ({fault}); "
            "see `mirrors.torch`"
        )


def _fault(url: str, refusals: Sequence[int]) -> str | None:
    """Return why the URL cannot be used, or None if it can."""
    status = _status_of(url)
    if isinstance(status, str):
        return status
    return f"HTTP {status}" if status in refusals or status >= 500 else None


@functools.cache
def _wheel_elsewhere(page: str, version: str) -> str | None:
    """Return the address of this version's wheel, if it is on another host than the index."""
    try:
        with downloads.session() as http:
            listing = http.get(page, timeout=30).text
    except requests.RequestException:
        return None
    name = "torch-" + re.escape("" if version == "nightly" else version)
    links = re.findall(rf'href="([^"#]*{name}[^"#]*\.whl)["#]', listing)
    wheel = urljoin(page, links[-1]) if links else page
    return wheel if urlsplit(wheel).netloc != urlsplit(page).netloc else None


def triton_pages(index: str) -> list[str]:
    """Return the index's pages for triton, but only those that exist: uv stops at a missing one."""
    pages = [f"{index}/{name}/" for name in TRITONS]
    return [page for page in pages if _status_of(page) == 200]


@functools.cache
def _status_of(url: str) -> int | str:
    """Return the HTTP status, or why there is none."""
    try:
        return downloads.session().get(url, timeout=5, stream=True).status_code
    except requests.RequestException as error:
        return downloads.describe(error)

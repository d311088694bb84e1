"""HTTP, for what neither uv nor rattler fetches."""

import hashlib
import os

import requests
from requests.adapters import HTTPAdapter, Retry

from rlmatrix.model.errors import Unavailable
from rlmatrix.system import index_settings, logs


def session() -> requests.Session:
    """Return an HTTP session that trusts the certificates that the user has set up."""
    http = requests.Session()
    certificates = index_settings.environment().get("SSL_CERT_FILE", "")
    http.verify = certificates if os.path.isfile(certificates) else True
    return http


def describe(error: requests.RequestException) -> str:
    """Return the cause without the address, which may hold a password and would reach results."""
    if error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate is not trusted"
    if isinstance(error, requests.Timeout):
        return "no answer in time"
    return "no connection"


def fetch(url: str, what: str, sha256: str | None = None) -> bytes:
    """Download a file, with retries, and check its checksum. `what` names it in errors."""
    logs.write(f"GET {url}")
    with session() as http:
        retries = Retry(3, backoff_factor=0.5, status_forcelist=(500, 502, 503, 504))
        http.mount(url, HTTPAdapter(max_retries=retries))
        try:
            response = http.get(url, timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            raise Unavailable(f"could not download {what}: {describe(error)}") from None
    if sha256 and hashlib.sha256(response.content).hexdigest() != sha256:
        raise Unavailable(f"could not download {what}: its checksum is wrong")
    return response.content


def sha256_of(url: str, what: str) -> str:
    """Download a file only to return its checksum. `what` names it in errors."""
    digest = hashlib.sha256()
    try:
        with session() as http, http.get(url, timeout=60, stream=True) as reply:
            reply.raise_for_status()
            for chunk in reply.iter_content(1 << 20):
                digest.update(chunk)
    except requests.RequestException as error:
        cause = f"the index gives no hash for {what}, and its download failed"
        raise Unavailable(f"{cause}: {describe(error)}") from None
    return digest.hexdigest()


def size_of(url: str) -> int | None:
    """Return the size of a download in bytes, or None if the server does not give it."""
    try:
        with session() as http:
            reply = http.head(url, timeout=10, allow_redirects=True)
        return int(reply.headers["content-length"]) if reply.ok else None
    except (requests.RequestException, KeyError, ValueError):
        return None

"""HTTP, for what neither uv nor rattler fetches."""

import hashlib
import os

import requests
from requests.adapters import HTTPAdapter, Retry

from rlmatrix.model.errors import Unavailable
from rlmatrix.system import index_settings, logs


def session() -> requests.Session:
    made = requests.Session()
    certificates = index_settings.environment().get("SSL_CERT_FILE", "")
    made.verify = certificates if os.path.isfile(certificates) else True
    return made


def describe(error: requests.RequestException) -> str:
    """Without the address, which may hold a password and would end up in the results."""
    if error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate is not trusted"
    return "no answer in time" if isinstance(error, requests.Timeout) else "no connection"


def fetch(url: str, what: str, sha256: str | None = None) -> bytes:
    logs.write(f"GET {url}")
    with session() as patient:
        retries = Retry(3, backoff_factor=0.5, status_forcelist=(500, 502, 503, 504))
        patient.mount(url, HTTPAdapter(max_retries=retries))
        try:
            response = patient.get(url, timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            raise Unavailable(f"could not download {what}: {describe(error)}") from None
    if sha256 and hashlib.sha256(response.content).hexdigest() != sha256:
        raise Unavailable(f"could not download {what}: its checksum is wrong")
    return response.content


def sha256_of(url: str, what: str) -> str:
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
    try:
        with session() as http:
            reply = http.head(url, timeout=10, allow_redirects=True)
        return int(reply.headers["content-length"]) if reply.ok else None
    except (requests.RequestException, KeyError, ValueError):
        return None

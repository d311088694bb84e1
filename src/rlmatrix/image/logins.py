"""The user's login to an image registry, as `docker login` stored it."""

import warnings
from typing import Any

from docker import auth
from docker.errors import DockerException

from rlmatrix.system import progress


def for_image(image: str) -> dict[str, Any]:
    """Return the login for the image's registry, which is empty if the user has none.

    A public image needs none, so a credential helper that fails stops nothing.
    """
    registry, _ = auth.resolve_repository_name(image)
    logins = auth.load_config()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a missing helper, which is then an error too
            return logins.resolve_authconfig(registry) or {}
    except (DockerException, ValueError, LookupError, TypeError):  # those for a garbled answer
        helper = f"docker-credential-{logins.get_credential_store(registry)}"
        progress.say(f"{helper}, which Docker's config.json names, failed; trying without a login")
        return {}

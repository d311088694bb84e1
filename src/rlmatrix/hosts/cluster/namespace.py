"""The few calls to one namespace that trials need, through the official client."""

import contextlib
import json
import logging
import time
from collections.abc import Callable
from typing import Any

import urllib3
from kubernetes import client, config

from rlmatrix.hosts.cluster.job import CONTAINER
from rlmatrix.model.errors import HOW_TO_RESUME, EngineFailed, Unavailable
from rlmatrix.model.text import one_line
from rlmatrix.system import tools

Object = dict[str, Any]
_SECONDS_TO_ANSWER = (10, 60)  # to connect, and to read
_TRANSIENT_STATUSES = (0, 429, 500, 502, 503, 504)  # the client reports a TLS error as 0

logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)  # it logs each retry


class Gone(Unavailable):
    """There is no such object."""


def _connect(context: str) -> Any:
    """Return a client for a kubeconfig's context, or for the cluster that this process is in."""
    settings = client.Configuration()
    try:
        config.load_kube_config(context=context or None, client_configuration=settings)
    except Exception as error:  # also what its YAML parser and credential plugins raise
        if context or not _load_cluster_settings(settings):
            cause = one_line(str(error)) if isinstance(error, config.ConfigException) else "damaged"
            raise EngineFailed(f"cannot use the kubeconfig: {cause}") from None
    settings.retries = 0
    return client.ApiClient(settings)


def _load_cluster_settings(settings: Any) -> bool:
    """Fill in the settings of the cluster that this process is in. Return False outside one."""
    try:
        config.load_incluster_config(settings)
    except config.ConfigException:
        return False
    return True


class Namespace:
    """The namespace that a URL names. `patience` is how many seconds the API server may be away."""

    def __init__(self, url: str, patience: float) -> None:
        context, _, self._name = url.removeprefix("kubernetes://").rpartition("/")
        connection = _connect(context)
        self._batch = client.BatchV1Api(connection)
        self._core = client.CoreV1Api(connection)
        self._patience = patience

    def create_job(self, job: Object) -> None:
        # A conflict means that an attempt whose answer was lost has made it.
        self._call(self._batch.create_namespaced_job, body=job, harmless=409)

    def create_secret(self, secret: Object) -> None:
        self._call(self._core.create_namespaced_secret, body=secret, harmless=409)

    def delete_job(self, name: str) -> None:
        """Delete a Job and its pod, unless it is gone already."""
        with contextlib.suppress(Gone):
            self._call(
                self._batch.delete_namespaced_job, name=name, propagation_policy="Background"
            )

    def job(self, name: str) -> Object:
        job: Object = json.loads(self._call(self._batch.read_namespaced_job, name=name))
        return job

    def jobs(self, labels: str) -> list[Object]:
        return self._list(self._batch.list_namespaced_job, label_selector=labels)

    def pods_of(self, job: str) -> list[Object]:
        return self._list(self._core.list_namespaced_pod, label_selector=f"job-name={job}")

    def events_about(self, name: str) -> list[Object]:
        about = f"involvedObject.name={name}"
        return self._list(self._core.list_namespaced_event, field_selector=about)

    def warning_about(self, name: str) -> Object | None:
        """Return an object's newest event, if that is a warning."""
        events = self.events_about(name)
        if not events:
            return None
        # Reversed, so that the last of those within one second wins.
        newest = max(reversed(events), key=lambda event: event.get("lastTimestamp") or "")
        return newest if newest.get("type") == "Warning" else None

    def log(self, pod: str, **options: int) -> bytes:
        read = self._core.read_namespaced_pod_log
        return self._call(read, name=pod, container=CONTAINER, **options)

    def _list(self, method: Callable[..., Any], **arguments: Any) -> list[Object]:
        return list(json.loads(self._call(method, **arguments))["items"])

    def _call(
        self, method: Callable[..., Any], harmless: int | None = None, **arguments: Any
    ) -> bytes:
        """Call the API, again after a transient fault, and return the body of its answer.

        The status `harmless` counts as success.
        """
        give_up_at = time.monotonic() + self._patience
        # Raw, since the client's own models differ between its releases and rewrite a JSON log.
        options = {"_preload_content": False, "_request_timeout": _SECONDS_TO_ANSWER}
        while True:
            try:
                reply = method(namespace=self._name, **arguments, **options)
                status = reply.status
                body = reply.data
            except client.ApiException as error:
                status = error.status
                body = error.body or error.reason
            except (urllib3.exceptions.HTTPError, OSError):
                status = 0
                body = "no connection"
            if 200 <= status < 300 or status == harmless:
                return body if isinstance(body, bytes) else b""
            if status not in _TRANSIENT_STATUSES or time.monotonic() > give_up_at:
                raise _refusal(status, body)
            if tools.stopping.wait(1):
                raise tools.Stopped


def _refusal(status: int, body: str | bytes) -> Exception:
    try:
        cause = one_line(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        cause = one_line(str(body))
    if status in _TRANSIENT_STATUSES:
        return EngineFailed(
            f"the cluster does not answer ({cause}). When it is back, {HOW_TO_RESUME}."
        )
    message = f"the cluster refused: {cause}"
    if status == 404:
        return Gone(message)
    if status in (401, 403):
        return EngineFailed(message)
    return Unavailable(message)

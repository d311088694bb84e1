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
from rlmatrix.model.errors import GO_ON, EngineFailed, Unavailable
from rlmatrix.model.text import one_line
from rlmatrix.system import tools

Object = dict[str, Any]
_SECONDS_TO_ANSWER = (10, 60)  # to connect, and to read
_PASSING_FAULTS = (0, 429, 500, 502, 503, 504)  # the client reports a TLS error as 0

logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)  # it logs each retry


class Gone(Unavailable):
    """There is no such object."""


def _connect(context: str) -> Any:
    settings = client.Configuration()
    try:
        config.load_kube_config(context=context or None, client_configuration=settings)
    except Exception as error:  # also what its YAML parser and credential plugins raise
        try:
            if context:
                raise config.ConfigException
            config.load_incluster_config(settings)
        except config.ConfigException:
            cause = one_line(str(error)) if isinstance(error, config.ConfigException) else "damaged"
            raise EngineFailed(f"cannot use the kubeconfig: {cause}") from None
    settings.retries = 0
    return client.ApiClient(settings)


class Namespace:
    def __init__(self, url: str, patience: float) -> None:
        """`patience` is how many seconds the API server may be away."""
        context, _, self._name = url.removeprefix("kubernetes://").rpartition("/")
        connection = _connect(context)
        self._batch, self._core = client.BatchV1Api(connection), client.CoreV1Api(connection)
        self._patience = patience

    def create_job(self, job: Object) -> None:
        # A conflict means that an attempt whose answer was lost has made it.
        self._call(self._batch.create_namespaced_job, body=job, harmless=409)

    def create_secret(self, secret: Object) -> None:
        self._call(self._core.create_namespaced_secret, body=secret, harmless=409)

    def delete_job(self, name: str) -> None:
        with contextlib.suppress(Gone):
            self._call(
                self._batch.delete_namespaced_job, name=name, propagation_policy="Background"
            )

    def job(self, name: str) -> Object:
        found: Object = json.loads(self._call(self._batch.read_namespaced_job, name=name))
        return found

    def jobs(self, labels: str) -> list[Object]:
        return self._list(self._batch.list_namespaced_job, label_selector=labels)

    def pods_of(self, job: str) -> list[Object]:
        return self._list(self._core.list_namespaced_pod, label_selector=f"job-name={job}")

    def events_about(self, name: str) -> list[Object]:
        about = f"involvedObject.name={name}"
        return self._list(self._core.list_namespaced_event, field_selector=about)

    def warning_about(self, name: str) -> Object | None:
        """Its newest event, if that is a warning."""
        events = self.events_about(name)
        newest = max(reversed(events), key=lambda each: each.get("lastTimestamp") or "", default={})
        return newest if newest.get("type") == "Warning" else None

    def log(self, pod: str, **options: int) -> bytes:
        read = self._core.read_namespaced_pod_log
        return self._call(read, name=pod, container=CONTAINER, **options)

    def _list(self, method: Callable[..., Any], **arguments: Any) -> list[Object]:
        return list(json.loads(self._call(method, **arguments))["items"])

    def _call(self, method: Callable[..., Any], harmless: int = 200, **arguments: Any) -> bytes:
        give_up_at = time.monotonic() + self._patience
        # Raw, since the client's own models differ between its releases and rewrite a JSON log.
        options = {"_preload_content": False, "_request_timeout": _SECONDS_TO_ANSWER}
        while True:
            try:
                reply = method(namespace=self._name, **arguments, **options)
                status, body = reply.status, reply.data
            except client.ApiException as error:
                status, body = error.status, error.body or error.reason
            except (urllib3.exceptions.HTTPError, OSError):
                status, body = 0, "no connection"
            if 200 <= status < 300 or status == harmless:
                return body if isinstance(body, bytes) else b""
            if status not in _PASSING_FAULTS or time.monotonic() > give_up_at:
                raise _refusal(status, body)
            if tools.stopping.wait(1):
                raise tools.Stopped


def _refusal(status: int, body: str | bytes) -> Exception:
    try:
        said = one_line(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        said = one_line(str(body))
    if status in _PASSING_FAULTS:
        return EngineFailed(f"the cluster does not answer ({said}). When it is back, {GO_ON}.")
    kind = Gone if status == 404 else EngineFailed if status in (401, 403) else Unavailable
    return kind(f"the cluster refused: {said}")

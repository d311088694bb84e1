"""Builds in this machine's Docker engine, and follows each trial's Job to its end."""

import contextlib
import time
import uuid

from rlmatrix import files, tools
from rlmatrix.engines import checks, docker
from rlmatrix.engines.cluster import job, pods
from rlmatrix.engines.cluster.namespace import Gone, Namespace
from rlmatrix.engines.cluster.pods import State
from rlmatrix.engines.cluster.registry import Registry
from rlmatrix.errors import BadInput, EngineFailed, RlmatrixError, Unavailable
from rlmatrix.lock.lockfile import Lock
from rlmatrix.matrix.model import Cluster, Mirrors
from rlmatrix.session import OWNER_LABEL, SESSION_LABEL, Session
from rlmatrix.text import one_line
from rlmatrix.trial.evidence import Evidence, Host
from rlmatrix.trial.request import SUPERVISOR_ALLOWANCE, Request

_POLL_SECONDS = 0.5
_FAULT_SECONDS = 60  # for an API server that is away, or a pull that fails, to recover
_TOO_LONG = {
    "queued": "no node took the pod",
    "failing": "the pod could not start",
    "starting": "the pod did not start in time",
    "running": "the trial's supervisor did not finish",
}


class KubernetesEngine(docker.DockerEngine):
    name = "kubernetes"

    def __init__(
        self, url: str, settings: Cluster, session: Session, base_image: str, mirrors: Mirrors
    ) -> None:
        if not settings.registry:
            raise EngineFailed("the matrix needs `kubernetes: {registry: ...}` for the images")
        self.host, self.max_trials, self._settings = url, settings.max_jobs, settings
        self._session = session
        self._namespace = Namespace(url, min(settings.wait, _FAULT_SECONDS))
        self._sweep_jobs(also_alive={session.id})
        try:
            api = docker.connect()
        except docker.NoDocker as error:
            raise EngineFailed(f"its images are built and pushed here, but {error}") from None
        super().__init__(api, session, base_image, mirrors)
        self.platform = "linux"
        self._builder = docker.DockerEngine(api, session, base_image, mirrors)
        self._registry = Registry(api, settings.registry, session.labels)
        self._on_a_node: set[str] = set()
        self._hopeless: dict[str, Unavailable] = {}

    def build(self, lock: Lock) -> None:
        self._builder.build(lock)  # which also checks it here, before anything is pushed

    def find_node(self, driver: str) -> Host:
        host = checks.probe(self, self.bare_image(), driver=driver)
        if problem := checks.gpu_problem(host):
            raise Unavailable(f"the pod got no GPU: {problem}; see `kubernetes.runtime_class`")
        return host

    def open_shell(self, handle: str, request: Request) -> None:
        raise BadInput("--shell is not for a cluster's trials; --export gives their image")

    def run(self, handle: str, request: Request) -> Evidence:
        # What could not start once is not waited for again.
        kind = files.digest(handle, repr(request.placement), request.gpus is None)
        if kind in self._hopeless:
            raise self._hopeless[kind]
        image, name = self._registry.image_for(handle, request), f"rlmatrix-{uuid.uuid4().hex[:16]}"
        try:
            self._namespace.create_job(
                job.manifest(name, image, request, self._settings, self._session.labels)
            )
            evidence = self._follow(name, request)
        except _NeverStarted as error:
            self._hopeless[kind] = error
            self._namespace.delete_job(name)
            raise
        except (Unavailable, tools.Stopped):
            self._namespace.delete_job(name)
            raise
        finally:
            self._on_a_node.discard(name)
        with contextlib.suppress(RlmatrixError):  # the evidence stands, and the Job will expire
            self._namespace.delete_job(name)
        return evidence

    def _follow(self, name: str, request: Request) -> Evidence:
        wait = self._settings.wait
        allowed = {
            "queued": wait,
            "failing": min(wait, _FAULT_SECONDS),
            "starting": job.PULL_SECONDS,
            "running": request.timeout + SUPERVISOR_ALLOWANCE,
        }
        spent: dict[str, float] = dict.fromkeys(allowed, 0)
        pod, checked = None, time.monotonic()
        while not tools.stopping.wait(_POLL_SECONDS):
            pod, state = self._look_at(name, pod)
            if state.stage == "taken away":
                raise Unavailable(f"the pod was taken away: {state.detail}")
            if pod and state.stage == "ended":
                return self._evidence(pod, state)
            if state.stage != "queued":
                self._on_a_node.add(name)
            # Time spent behind our own Jobs is not the cluster's fault.
            if state.stage != "queued" or not self._on_a_node:
                spent[state.stage] += time.monotonic() - checked
            checked = time.monotonic()
            if spent[state.stage] > allowed[state.stage]:
                kind = Unavailable if state.stage == "running" else _NeverStarted
                raise kind(
                    one_line(": ".join(filter(None, [_TOO_LONG[state.stage], state.detail])))
                )
        raise tools.Stopped

    def _look_at(self, name: str, known_pod: str | None) -> tuple[str | None, State]:
        if found := self._namespace.pods_of(name):
            pod, state = found[0]["metadata"]["name"], pods.state_of(found[0])
            # A sandbox or a volume that cannot be made shows only in the events.
            warning = self._namespace.warning_about(pod) if state.stage == "starting" else None
            if warning and warning["reason"] != "FailedScheduling":
                return pod, State("failing", warning["message"])
            return pod, state
        try:
            conditions = self._namespace.job(name).get("status", {}).get("conditions", ())
        except Gone:
            return None, State("taken away", "its Job was deleted")
        if known_pod:
            is_late = any(each.get("reason") == "DeadlineExceeded" for each in conditions)
            return None, State(
                "taken away", "past its deadline" if is_late else "evicted, preempted or deleted"
            )
        refusal = self._namespace.warning_about(name)  # by a quota or an admission rule
        return None, State("queued", refusal["message"] if refusal else "")

    def _evidence(self, pod: str, state: State) -> Evidence:
        log = self._namespace.log(pod)
        if evidence := pods.evidence_in(log):
            return evidence
        said = one_line(log[-300:].decode(errors="replace"))
        raise Unavailable(
            f"the pod left no evidence: {'; '.join(filter(None, [state.detail, said]))}"
        )

    def _sweep_jobs(self, also_alive: set[str]) -> None:
        found = self._namespace.jobs(f"{OWNER_LABEL}={self._session.owner}")
        alive = self._session.others() | also_alive
        for metadata in (each["metadata"] for each in found):
            if metadata["labels"].get(SESSION_LABEL) not in alive:
                self._namespace.delete_job(metadata["name"])

    def close(self) -> None:
        with contextlib.suppress(RlmatrixError, tools.Stopped):
            self._sweep_jobs(also_alive=set())
        super().close()


class _NeverStarted(Unavailable):
    pass

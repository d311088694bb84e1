"""The launcher that makes each trial a Job, and follows it to its end."""

import contextlib
import io
import itertools
import time
import uuid
from collections.abc import Callable
from dataclasses import replace

from rlmatrix.hosts import payload
from rlmatrix.hosts.cluster import job, pods
from rlmatrix.hosts.cluster.namespace import Gone, Namespace
from rlmatrix.hosts.cluster.pods import State
from rlmatrix.hosts.cluster.registry import Registry
from rlmatrix.hosts.gpus import probing
from rlmatrix.hosts.host import Launcher
from rlmatrix.matrix.model import Cluster
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import BadInput, RlmatrixError, Unavailable
from rlmatrix.model.evidence import Evidence, HostFacts
from rlmatrix.model.request import SUPERVISOR_ALLOWANCE, Request
from rlmatrix.model.text import one_line
from rlmatrix.system import tools
from rlmatrix.system.session import OWNER_LABEL, SESSION_LABEL, Session

_POLL_SECONDS, _LOOKS_FOR_A_LOG = 0.5, 4
_FAULT_SECONDS = 60  # for an API server that is away, or a pull that fails, to recover
_ROOM_FOR_ARTIFACTS = 4 * 2**20  # they leave in the log, which the kubelet rotates at 10 MiB
_ADDING_A_NODE = ("TriggeredScaleUp", "Nominated")  # Cluster Autoscaler's event, and Karpenter's
_TOO_LONG = {
    "queued": "no node took the pod",
    "scaling": "the node that was being added did not take the pod",
    "failing": "the pod could not start",
    "starting": "the pod did not start in time",
    "running": "the trial's supervisor did not finish",
}


class PodLauncher(Launcher):
    def __init__(self, url: str, settings: Cluster, registry: Registry, session: Session) -> None:
        self._settings, self._registry, self._session = settings, registry, session
        self._namespace = Namespace(url, min(settings.wait, _FAULT_SECONDS))
        self._on_a_node: set[str] = set()
        self._hopeless: dict[str, Unavailable] = {}
        self._sweep(is_ending=False)

    def find_gpus(
        self, bare: Callable[[], str], required: bool, driver: str | None = None
    ) -> HostFacts:
        facts = probing.probe(self, bare(), driver=driver)
        if problem := probing.gpu_problem(facts):
            raise Unavailable(f"the pod got no GPU: {problem}; see `kubernetes.runtime_class`")
        return facts

    def open_shell(self, handle: str, request: Request) -> None:
        raise BadInput("--shell is not for a cluster's trials; --export gives their image")

    def run(self, handle: str, request: Request) -> Evidence:
        request = replace(request, room_for_artifacts=_ROOM_FOR_ARTIFACTS)
        # What could not start once is not waited for again.
        kind = digest(handle, repr(request.placement), request.gpus is None)
        if kind in self._hopeless:
            raise self._hopeless[kind]
        image, name = self._registry.image_for(handle, request), f"rlmatrix-{uuid.uuid4().hex[:16]}"
        try:
            self._namespace.create_job(
                job.manifest(name, image, request, self._settings, self._session.labels)
            )
            if request.passed:
                self._namespace.create_secret(job.secret_for(self._namespace.job(name), request))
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
            "scaling": max(wait, job.NEW_NODE_SECONDS),
            "failing": min(wait, _FAULT_SECONDS),
            "starting": job.PULL_SECONDS,
            "running": request.timeout + SUPERVISOR_ALLOWANCE,
        }
        spent: dict[str, float] = dict.fromkeys(allowed, 0)
        pod, checked, looks = None, time.monotonic(), itertools.count(1)
        while not tools.stopping.wait(_POLL_SECONDS):
            pod, state = self._look_at(name, pod)
            if state.stage == "taken away":
                raise Unavailable(f"the pod was taken away: {state.detail}")
            if pod and state.stage == "ended":
                return self._evidence(pod, state, request)
            if pod and state.stage == "running" and next(looks) % _LOOKS_FOR_A_LOG == 0:
                with contextlib.suppress(Unavailable):  # the next look tells what became of it
                    log = self._namespace.log(pod, tail_lines=payload.lines_to_read(request))
                    payload.pass_on_progress(request, log)
            is_waiting = state.stage in ("queued", "scaling")
            if not is_waiting:
                self._on_a_node.add(name)
            # Time spent behind our own Jobs is not the cluster's fault.
            if not is_waiting or not self._on_a_node:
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
            events = self._namespace.events_about(pod) if state.stage == "queued" else ()
            if any(each.get("reason") in _ADDING_A_NODE for each in events):
                return pod, State("scaling", state.detail)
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

    def _evidence(self, pod: str, state: State, request: Request) -> Evidence:
        log = self._namespace.log(pod)
        payload.pass_on_progress(request, log)
        if archive := pods.file_in(log, "artifacts"):
            payload.keep_artifacts(request, io.BytesIO(archive))
        if evidence := pods.file_in(log, "evidence"):
            return payload.evidence_in(evidence)
        said = payload.last_words(log)
        raise Unavailable(
            f"the pod left no evidence: {'; '.join(filter(None, [state.detail, said]))}"
        )

    def _sweep(self, is_ending: bool) -> None:
        jobs = self._namespace.jobs(f"{OWNER_LABEL}={self._session.owner}")
        found = {j["metadata"]["name"]: j["metadata"]["labels"].get(SESSION_LABEL) for j in jobs}
        for name in self._session.abandoned(found, is_ending):
            self._namespace.delete_job(name)

    def close(self) -> None:
        with contextlib.suppress(RlmatrixError, tools.Stopped):
            self._sweep(is_ending=True)


class _NeverStarted(Unavailable):
    pass

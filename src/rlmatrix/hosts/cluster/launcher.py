"""The launcher that makes each trial a Job, and follows it to its end."""

import contextlib
import io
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

_POLL_SECONDS = 0.5
_POLLS_BETWEEN_LOGS = 4  # the log is read at every fourth look at a running pod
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
    """Runs trials in one namespace. A handle is the tag of an image in this machine's engine."""

    def __init__(self, url: str, settings: Cluster, registry: Registry, session: Session) -> None:
        self._settings = settings
        self._registry = registry
        self._session = session
        self._namespace = Namespace(url, min(settings.wait, _FAULT_SECONDS))
        self._jobs_on_a_node: set[str] = set()
        self._never_started: dict[str, Unavailable] = {}  # by image and placement
        self._sweep(is_ending=False)

    def find_gpus(
        self, bare: Callable[[], str], *, required: bool, driver: str | None = None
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
        pod_key = digest(handle, repr(request.placement), request.gpus is None)
        if pod_key in self._never_started:
            raise self._never_started[pod_key]
        image = self._registry.image_for(handle, request)
        name = f"rlmatrix-{uuid.uuid4().hex[:16]}"
        try:
            self._namespace.create_job(
                job.manifest(name, image, request, self._settings, self._session.labels)
            )
            if request.passed:
                self._namespace.create_secret(job.secret_for(self._namespace.job(name), request))
            evidence = self._follow(name, request)
        except _NeverStarted as error:
            self._never_started[pod_key] = error
            self._namespace.delete_job(name)
            raise
        except (Unavailable, tools.Stopped):
            self._namespace.delete_job(name)
            raise
        finally:
            self._jobs_on_a_node.discard(name)
        with contextlib.suppress(RlmatrixError):  # the evidence stands, and the Job will expire
            self._namespace.delete_job(name)
        return evidence

    def _follow(self, name: str, request: Request) -> Evidence:
        """Wait for a Job to end, and return its evidence. Raises if any stage takes too long."""
        allowed = self._seconds_allowed(request)
        spent: dict[str, float] = dict.fromkeys(allowed, 0)
        pod = None
        last_look = time.monotonic()
        looks_while_running = 0
        while not tools.stopping.wait(_POLL_SECONDS):
            pod, state = self._look_at(name, pod)
            if state.stage == "taken away":
                raise Unavailable(f"the pod was taken away: {state.detail}")
            if pod and state.stage == "ended":
                return self._evidence(pod, state, request)
            if pod and state.stage == "running":
                looks_while_running += 1
                if looks_while_running % _POLLS_BETWEEN_LOGS == 0:
                    self._pass_on_progress(pod, request)
            is_waiting = state.stage in ("queued", "scaling")
            if not is_waiting:
                self._jobs_on_a_node.add(name)
            # Time spent behind our own Jobs is not the cluster's fault.
            is_behind_our_own = is_waiting and bool(self._jobs_on_a_node)
            if not is_behind_our_own:
                spent[state.stage] += time.monotonic() - last_look
            last_look = time.monotonic()
            if spent[state.stage] > allowed[state.stage]:
                raise _took_too_long(state)
        raise tools.Stopped

    def _seconds_allowed(self, request: Request) -> dict[str, float]:
        """Return how long a pod may stay in each stage."""
        wait = self._settings.wait
        return {
            "queued": wait,
            "scaling": max(wait, job.NEW_NODE_SECONDS),
            "failing": min(wait, _FAULT_SECONDS),
            "starting": job.PULL_SECONDS,
            "running": request.timeout + SUPERVISOR_ALLOWANCE,
        }

    def _pass_on_progress(self, pod: str, request: Request) -> None:
        with contextlib.suppress(Unavailable):  # the next look tells what became of it
            log = self._namespace.log(pod, tail_lines=payload.lines_to_read(request))
            payload.pass_on_progress(request, log)

    def _look_at(self, name: str, known_pod: str | None) -> tuple[str | None, State]:
        """Return the name of a Job's pod, if it has one, and the trial's state."""
        job_pods = self._namespace.pods_of(name)
        if not job_pods:
            return None, self._state_without_a_pod(name, had_a_pod=bool(known_pod))
        pod = job_pods[0]["metadata"]["name"]
        return pod, self._refine_by_events(pod, pods.state_of(job_pods[0]))

    def _refine_by_events(self, pod: str, state: State) -> State:
        if state.stage == "queued":
            events = self._namespace.events_about(pod)
            if any(event.get("reason") in _ADDING_A_NODE for event in events):
                return State("scaling", state.detail)
        elif state.stage == "starting":
            # A sandbox or a volume that cannot be made shows only in the events.
            warning = self._namespace.warning_about(pod)
            if warning and warning["reason"] != "FailedScheduling":
                return State("failing", warning["message"])
        return state

    def _state_without_a_pod(self, name: str, *, had_a_pod: bool) -> State:
        try:
            conditions = self._namespace.job(name).get("status", {}).get("conditions", ())
        except Gone:
            return State("taken away", "its Job was deleted")
        if not had_a_pod:
            refusal = self._namespace.warning_about(name)  # by a quota or an admission rule
            return State("queued", refusal["message"] if refusal else "")
        if any(condition.get("reason") == "DeadlineExceeded" for condition in conditions):
            return State("taken away", "past its deadline")
        return State("taken away", "evicted, preempted or deleted")

    def _evidence(self, pod: str, state: State, request: Request) -> Evidence:
        log = self._namespace.log(pod)
        payload.pass_on_progress(request, log)
        if archive := pods.file_in(log, "artifacts"):
            payload.keep_artifacts(request, io.BytesIO(archive))
        if evidence := pods.file_in(log, "evidence"):
            return payload.parse_evidence(evidence)
        causes = [cause for cause in (state.detail, payload.last_words(log)) if cause]
        raise Unavailable(f"the pod left no evidence: {'; '.join(causes)}")

    def _sweep(self, *, is_ending: bool) -> None:
        """Delete the Jobs that runs with this cache have abandoned."""
        sessions = {}
        for manifest in self._namespace.jobs(f"{OWNER_LABEL}={self._session.owner}"):
            metadata = manifest["metadata"]
            sessions[metadata["name"]] = metadata["labels"].get(SESSION_LABEL)
        for name in self._session.abandoned(sessions, is_ending=is_ending):
            self._namespace.delete_job(name)

    def close(self) -> None:
        """Delete the Jobs that are left, if the cluster answers."""
        with contextlib.suppress(RlmatrixError, tools.Stopped):
            self._sweep(is_ending=True)


class _NeverStarted(Unavailable):
    """A pod did not get as far as running."""


def _took_too_long(state: State) -> Unavailable:
    message = _TOO_LONG[state.stage]
    if state.detail:
        message += f": {state.detail}"
    if state.stage == "running":
        return Unavailable(one_line(message))
    return _NeverStarted(one_line(message))

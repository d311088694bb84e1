"""A trial as a Job's manifest."""

import math
import re
from typing import Any

from rlmatrix.hosts import payload
from rlmatrix.hosts.containers import launcher as container
from rlmatrix.matrix.model import Cluster
from rlmatrix.model.request import SUPERVISOR_ALLOWANCE, Placement, Request

Object = dict[str, Any]
PULL_SECONDS = 1800
NEW_NODE_SECONDS = 1800
CONTAINER = "trial"  # a service mesh may add others
_GPU = "nvidia.com/gpu"
_DRIVER_LABEL = "nvidia.com/cuda.driver-version"
_MODEL_LABEL = "nvidia.com/gpu.product"
_SHARING_LABEL = "nvidia.com/gpu.sharing-strategy"
_GKE_SHARING_LABEL = "cloud.google.com/gke-gpu-sharing-strategy"
_GKE_DRIVER = "/usr/local/nvidia/lib64"  # its device plugin mounts this, and tells no loader
_KEPT_SECONDS = 300  # after it ends, for a controller that is gone
# A whole core for each of 73 processes would fit on no node.
_MILLICORES_PER_PROCESS = 200
_MOST_MILLICORES = 8000
# On cgroup v2 the kubelet has an OOM kill take the whole container, evidence included. So the
# supervisor enforces `memory`, and the cgroup allows for what comes between two of its samples.
_MEMORY_HEADROOM = 2**30


def manifest(
    name: str, image: str, request: Request, settings: Cluster, labels: dict[str, str]
) -> Object:
    """Return the Job that runs a trial."""
    run_seconds = math.ceil(request.timeout + SUPERVISOR_ALLOWANCE)
    pod: Object = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": PULL_SECONDS + run_seconds,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 10,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": container.USER,
            "runAsGroup": container.USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
        "containers": [_container(name, image, request)],
        "volumes": [
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": str(request.shm)}}
        ],
    }
    if settings.pull_secret:
        pod["imagePullSecrets"] = [{"name": settings.pull_secret}]
    if request.gpus is not None:
        pod["tolerations"] = [{"key": _GPU, "operator": "Exists", "effect": "NoSchedule"}]
        if settings.runtime_class:
            pod["runtimeClassName"] = settings.runtime_class
        pod["affinity"] = _affinity(request.placement)
    # A mesh's proxy would hold the trial back until it had a network, which trials are denied.
    without_a_mesh = {
        "labels": {**labels, "sidecar.istio.io/inject": "false"},
        "annotations": {"linkerd.io/inject": "disabled"},
    }
    # The Job's deadline counts the time in the queue too, behind our own other Jobs.
    deadline = (
        int(settings.wait) + NEW_NODE_SECONDS + PULL_SECONDS + run_seconds * settings.max_jobs
    )
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            "activeDeadlineSeconds": deadline,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": without_a_mesh, "spec": pod},
        },
    }


def secret_for(job: Object, request: Request) -> Object:
    """Return the Secret that holds the values of `pass_env`. It is deleted with its Job."""
    name = job["metadata"]["name"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job["metadata"]["uid"]}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "immutable": True,
        "stringData": {payload.PASSED_FILE: request.passed_json},
    }


def _container(job_name: str, image: str, request: Request) -> Object:
    placement = request.placement
    millicores = min(placement.processes * _MILLICORES_PER_PROCESS, _MOST_MILLICORES)
    limits = {}
    if request.memory:
        limits["memory"] = str(request.memory + _MEMORY_HEADROOM)
    env = dict(container.ENVIRONMENT)
    if request.gpus is None:
        env.update(container.NO_GPU)
    else:
        limits[_GPU] = str(placement.gpus)
        env["LD_LIBRARY_PATH"] = _GKE_DRIVER
    # Kubernetes expands $(NAME) in a value, and turns $$ into $.
    env["RLMATRIX_REQUEST"] = request.as_json(contained=True, watch_memory=True).replace("$", "$$")
    variables: list[Object] = [{"name": name, "value": value} for name, value in env.items()]
    if request.passed:
        reference = {"secretKeyRef": {"name": job_name, "key": payload.PASSED_FILE}}
        variables.append({"name": payload.PASSED_VARIABLE, "valueFrom": reference})
    return {
        "name": CONTAINER,
        "image": image,
        "command": ["python", f"{container.FOLDER}/harness/in_pod.py"],
        "env": variables,
        "resources": {
            "requests": {"cpu": f"{millicores}m", "memory": str(placement.memory)},
            "limits": limits,
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }


def _driver_labels(placement: Placement) -> dict[str, str]:
    """Return the labels that GPU feature discovery gives a node with the wanted driver."""
    parts = (placement.driver or "").split(".")
    # The model is known once a probe has seen the node, and with it the whole version.
    if len(parts) == 3 or placement.gpu_model:
        return {f"{_DRIVER_LABEL}.full": ".".join(parts)}
    names = ("major", "minor")
    return {f"{_DRIVER_LABEL}.{name}": part for name, part in zip(names, parts, strict=False)}


def _affinity(placement: Placement) -> Object:
    """Return the rules that put a pod on a node with the wanted driver and model of GPU.

    A node without labels will do, since each trial checks what it sees. GKE's have none, and nor
    has one that an autoscaler is yet to start.
    """
    # A shared card's memory is also another pod's, which would pass for a failure.
    unshared: list[Object] = [
        {"key": _SHARING_LABEL, "operator": "NotIn", "values": ["time-slicing", "mps"]},
        {"key": _GKE_SHARING_LABEL, "operator": "NotIn", "values": ["time-sharing", "mps"]},
    ]
    wanted = [_driver_labels(placement)]
    if model := placement.gpu_model:
        product = "-".join(re.sub(r"[^\w. -]", "", model, flags=re.ASCII).split())[:63]
        wanted.append({_MODEL_LABEL: product})
    # A node must match one term, and so have or lack each set of labels. The first has them all.
    terms = [unshared]
    for labels in wanted:
        choices = (_having(labels), _lacking(labels))
        terms = [term + choice for term in terms for choice in choices]
    return {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": term} for term in terms]
            },
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 100, "preference": {"matchExpressions": terms[0]}}
            ],
        }
    }


def _having(labels: dict[str, str]) -> list[Object]:
    return [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]


def _lacking(labels: dict[str, str]) -> list[Object]:
    return [{"key": key, "operator": "DoesNotExist"} for key in labels]

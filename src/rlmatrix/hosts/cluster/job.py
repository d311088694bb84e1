"""A trial as a Job's manifest."""

import itertools
import math
import re
from typing import Any

from rlmatrix.hosts import payload
from rlmatrix.hosts.containers import launcher as container
from rlmatrix.matrix.model import Cluster
from rlmatrix.model.request import SUPERVISOR_ALLOWANCE, Placement, Request

Object = dict[str, Any]
PULL_SECONDS = NEW_NODE_SECONDS = 1800
CONTAINER = "trial"  # a service mesh may add others
_GPU = "nvidia.com/gpu"
_DRIVER_LABEL, _MODEL_LABEL = "nvidia.com/cuda.driver-version", "nvidia.com/gpu.product"
_SHARING_LABEL = "nvidia.com/gpu.sharing-strategy"
_GKE_SHARING_LABEL = "cloud.google.com/gke-gpu-sharing-strategy"
_GKE_DRIVER = "/usr/local/nvidia/lib64"  # its device plugin mounts this, and tells no loader
_KEPT_SECONDS = 300  # after it ends, for a controller that is gone
# A whole core for each of 73 processes would fit on no node.
_MILLICORES_PER_PROCESS, _MOST_MILLICORES = 200, 8000
# On cgroup v2 the kubelet has an OOM kill take the whole container, evidence included. So the
# supervisor enforces `memory`, and the cgroup allows for what comes between two of its samples.
_MEMORY_HEADROOM = 2**30


def manifest(
    name: str, image: str, request: Request, settings: Cluster, labels: dict[str, str]
) -> Object:
    running = math.ceil(request.timeout + SUPERVISOR_ALLOWANCE)
    pod: Object = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": PULL_SECONDS + running,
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
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            # It counts the time in the queue too, behind our own other Jobs.
            "activeDeadlineSeconds": int(settings.wait)
            + NEW_NODE_SECONDS
            + PULL_SECONDS
            + running * settings.max_jobs,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": without_a_mesh, "spec": pod},
        },
    }


def secret_for(job: Object, request: Request) -> Object:
    """Return the Secret that holds the values of `pass_env`. It is deleted with its Job."""
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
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
    limits = {"memory": str(request.memory + _MEMORY_HEADROOM)} if request.memory else {}
    if request.gpus is not None:
        limits[_GPU] = str(placement.gpus)
    env = {
        **container.ENVIRONMENT,
        **(container.NO_GPU if request.gpus is None else {"LD_LIBRARY_PATH": _GKE_DRIVER}),
        # Kubernetes expands $(NAME) in a value, and turns $$ into $.
        "RLMATRIX_REQUEST": request.as_json(contained=True, watch_memory=True).replace("$", "$$"),
    }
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
    """As GPU feature discovery sets them."""
    parts = (placement.driver or "").split(".")
    # The model is known once a probe has seen the node, and with it the whole version.
    if len(parts) == 3 or placement.gpu_model:
        return {f"{_DRIVER_LABEL}.full": ".".join(parts)}
    names = ("major", "minor")
    return {f"{_DRIVER_LABEL}.{name}": part for name, part in zip(names, parts, strict=False)}


def _affinity(placement: Placement) -> Object:
    """A node without labels will do, since each trial checks what it sees. GKE's have none, and
    nor has one that an autoscaler is yet to start."""
    # A shared card's memory is also another pod's, which would pass for a failure.
    unshared: list[Object] = [
        {"key": _SHARING_LABEL, "operator": "NotIn", "values": ["time-slicing", "mps"]},
        {"key": _GKE_SHARING_LABEL, "operator": "NotIn", "values": ["time-sharing", "mps"]},
    ]
    wanted = [_driver_labels(placement)]
    if model := placement.gpu_model:
        product = "-".join(re.sub(r"[^\w. -]", "", model, flags=re.ASCII).split())[:63]
        wanted.append({_MODEL_LABEL: product})
    choices = [(_having(each), _lacking(each)) for each in wanted]
    terms = [[*unshared, *itertools.chain(*each)] for each in itertools.product(*choices)]
    return {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": each} for each in terms]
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

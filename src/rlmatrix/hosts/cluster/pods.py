"""Reads a pod's status and its log. Pure functions."""

import base64
import re
import zlib
from typing import Any, Literal, NamedTuple

from rlmatrix.hosts.cluster.job import CONTAINER
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.text import one_line

_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")


class State(NamedTuple):
    """How far a trial's pod has come, with the cluster's explanation if it gives one."""

    stage: Literal["queued", "scaling", "starting", "failing", "running", "ended", "taken away"]
    detail: str = ""


def state_of(pod: dict[str, Any]) -> State:
    """Return the state that a pod's status shows. Only its events can show `scaling`."""
    status = pod.get("status", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    containers = {entry["name"]: entry for entry in status.get("containerStatuses") or ()}
    container = containers.get(CONTAINER, {}).get("state", {})
    ended = container.get("terminated")
    disruption = _disruption(pod, conditions)
    if ended and ended.get("exitCode") == 0:
        return State("ended", disruption or "")
    if disruption:
        return State("taken away", disruption)
    if ended:
        return State("ended", f"{_explain(ended)}, status {ended.get('exitCode')}")
    if "running" in container:
        return State("running")
    waiting = container.get("waiting", {})
    if "reason" in waiting and waiting["reason"] not in _ON_ITS_WAY:
        return State("failing", _explain(waiting))
    scheduled = conditions.get("PodScheduled", {})
    if scheduled.get("status") == "True":
        return State("starting")
    return State("queued", scheduled.get("message", ""))


def _disruption(pod: dict[str, Any], conditions: dict[str, Any]) -> str | None:
    """Return why the cluster has taken the pod away, or None if it has not."""
    target = conditions.get("DisruptionTarget", {})
    if target.get("status") == "True":
        return _explain(target)
    if pod.get("status", {}).get("reason"):  # the kubelet's own evictions, refusals and deadline
        return _explain(pod["status"])
    return "it was deleted" if pod["metadata"].get("deletionTimestamp") else None


def _explain(status: dict[str, Any]) -> str:
    parts = [status[key] for key in ("reason", "message") if status.get(key)]
    return one_line(": ".join(parts))


def file_in(log: bytes, name: str) -> bytes | None:
    """Return a file that the pod has printed in its log, or None if it printed no such file."""
    lines = re.findall(rb"^%s (\S+)$" % name.encode(), log, re.MULTILINE)
    if not lines:
        return None
    try:
        return zlib.decompress(base64.b64decode(b"".join(lines)))
    except (ValueError, zlib.error):
        raise Unavailable(f"the {name} in the pod's log is cut short") from None

"""The three ways to give a container a GPU. Only a probe container shows which of them works."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from docker.types import DeviceRequest

from rlmatrix.hosts.containers import attach_advice
from rlmatrix.hosts.containers.engine import Engine
from rlmatrix.hosts.gpus import hardware, probing, remedies
from rlmatrix.hosts.host import Launcher
from rlmatrix.model.errors import CannotRun, Unavailable
from rlmatrix.model.evidence import HostFacts
from rlmatrix.system import progress

# A device request goes through NVIDIA's old hook, as did the runtime before toolkit 1.18. The
# engine does not know what that hook granted, and can take it back from a running container.
METHODS = ("CDI", "nvidia runtime", "device request")


@dataclass(frozen=True)
class Attachment:
    """How containers get their GPUs: by one of `METHODS`, and with the `group` of the devices."""

    method: str
    # WSL2 and some CDI specifications offer only `all`; CUDA is then told which to use.
    by_uuid: bool = True
    group: int | None = None

    def options(self, gpus: Sequence[str]) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the host configuration and the environment that give a container these GPUs."""
        uuids = list(gpus) if self.by_uuid else []
        env = {}
        if gpus and not self.by_uuid:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        if self.method == "CDI":
            devices = [f"nvidia.com/gpu={name}" for name in uuids or ["all"]]
            return {"device_requests": [DeviceRequest(driver="cdi", device_ids=devices)]}, env
        env["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
        if self.method == "nvidia runtime":
            env["NVIDIA_VISIBLE_DEVICES"] = ",".join(uuids) or "all"
            return {"runtime": "nvidia"}, env
        request = DeviceRequest(count=0 if uuids else -1, device_ids=uuids, capabilities=[["gpu"]])
        return {"device_requests": [request]}, env


def find_gpus(
    engine: Engine,
    attached_by: Callable[[Attachment], Launcher],
    bare: Callable[[], str],
    *,
    required: bool,
) -> HostFacts | None:
    """Try each method until one gives a container the GPUs, and return what that container saw.

    The last attachment that `attached_by` is given is the one that works. Where none does, return
    None, unless a GPU is `required` or this machine shows signs of one.
    """
    sign = None
    group = None
    if engine.is_local:
        sign = hardware.nvidia_sign()
        group = hardware.device_group()
        has_runtime = "nvidia" in engine.info.get("Runtimes", {})
        if not (sign or required or has_runtime):
            return None
    image = bare()
    refusals = []
    for method in METHODS:
        try:
            facts = _try_method(method, group, attached_by, image)
        except Unavailable as refusal:
            refusals.append(f"  {method}: {refusal}")
            continue
        if warning := attach_advice.warning_about(method, engine):
            progress.say(warning)
        return facts
    if not sign and not required:
        progress.say("\n".join(["the engine attaches no GPU:", *refusals]))
        return None
    raise CannotRun(_explain_failure(engine, sign, group, refusals))


def _try_method(
    method: str, group: int | None, attached_by: Callable[[Attachment], Launcher], image: str
) -> HostFacts:
    """Return what a container sees with all GPUs. Raises Unavailable unless it can also get one."""
    facts = probing.probe(attached_by(Attachment(method, group=group)), image)
    if problem := probing.gpu_problem(facts):
        raise Unavailable(f"the container started, but {problem}")
    one_card = [facts.gpus[-1].uuid]
    for by_uuid in (True, False):
        launcher = attached_by(Attachment(method, by_uuid=by_uuid, group=group))
        try:
            limited = probing.probe(launcher, image, one_card)
        except Unavailable:
            continue
        if [gpu.uuid for gpu in limited.gpus] == one_card:
            return facts
    raise Unavailable("a container cannot be limited to one GPU")


def _explain_failure(
    engine: Engine, sign: str | None, group: int | None, refusals: list[str]
) -> str:
    if sign:
        heading = f"this host has an NVIDIA device ({sign}), but Docker cannot attach a GPU:"
    elif engine.is_local:
        heading = "this host shows no NVIDIA device, and Docker cannot attach a GPU:"
    else:
        heading = "Docker cannot attach a GPU:"
    fix = remedies.for_the_driver("\n".join(refusals)) or attach_advice.fix_for(engine, group)
    return "\n".join([heading, *refusals, fix])

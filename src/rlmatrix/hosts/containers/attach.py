"""The three ways to give a container a GPU. Only a probe container shows which of them works."""

import contextlib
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
    method: str
    # WSL2 and some CDI specifications offer only `all`; CUDA is then told which to use.
    by_uuid: bool = True
    group: int | None = None

    def options(self, gpus: Sequence[str]) -> tuple[dict[str, Any], dict[str, str]]:
        """The container's host configuration and environment."""
        named = list(gpus) if self.by_uuid else []
        env = {"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus and not named else {}
        if self.method == "CDI":
            devices = [f"nvidia.com/gpu={each}" for each in named or ["all"]]
            return {"device_requests": [DeviceRequest(driver="cdi", device_ids=devices)]}, env
        env["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
        if self.method == "nvidia runtime":
            return {"runtime": "nvidia"}, {
                **env,
                "NVIDIA_VISIBLE_DEVICES": ",".join(named) or "all",
            }
        request = DeviceRequest(count=0 if named else -1, device_ids=named, capabilities=[["gpu"]])
        return {"device_requests": [request]}, env


def find_gpus(
    engine: Engine,
    attached_by: Callable[[Attachment], Launcher],
    bare: Callable[[], str],
    required: bool,
) -> HostFacts | None:
    """The last attachment that `attached_by` is given is the one that works."""
    sign, group = (
        (hardware.nvidia_sign(), hardware.device_group()) if engine.is_local else (None, None)
    )
    if engine.is_local and not (sign or required or "nvidia" in engine.info.get("Runtimes", {})):
        return None
    image, refusals = bare(), []
    for method in METHODS:
        try:
            facts = probing.probe(attached_by(Attachment(method, group=group)), image)
            if problem := probing.gpu_problem(facts):
                raise Unavailable(f"the container started, but {problem}")
            one = [facts.gpus[-1].uuid]
            for by_uuid in (True, False):
                with contextlib.suppress(Unavailable):
                    seen = probing.probe(
                        attached_by(Attachment(method, by_uuid, group)), image, one
                    )
                    if [gpu.uuid for gpu in seen.gpus] == one:
                        if warning := attach_advice.warning_about(method, engine):
                            progress.say(warning)
                        return facts
            raise Unavailable("a container cannot be limited to one GPU")
        except Unavailable as refusal:
            refusals.append(f"  {method}: {refusal}")
    if not sign and not required:
        progress.say("\n".join(["the engine attaches no GPU:", *refusals]))
        return None
    unseen = "this host shows no NVIDIA device, and " if engine.is_local else ""
    found = f"this host has an NVIDIA device ({sign}), but " if sign else unseen
    fix = remedies.for_the_driver("\n".join(refusals)) or attach_advice.fix_for(engine, group)
    raise CannotRun("\n".join([f"{found}Docker cannot attach a GPU:", *refusals, fix]))

"""The three ways to give a container a GPU. Only a probe container shows which of them works."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from docker.types import DeviceRequest

METHODS = ("device request", "nvidia runtime", "CDI")
FIX = (
    "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure "
    "--runtime=docker` and restart Docker. Check that `nvidia-smi` works on the host. Or use "
    "`--engine venv` (the real GPU, no containers) or `--gpu simulated`."
)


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

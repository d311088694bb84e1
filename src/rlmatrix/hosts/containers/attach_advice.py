"""What to tell a user whose engine attaches no GPU, or may take it away again."""

import re

from rlmatrix.hosts.containers.engine import Engine, engine_errors

_PODMAN_WITH_CDI = (5, 4)  # before it, Podman's Docker API drops every request for a device
_SPECIFY = "`sudo nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml`"
_OTHERWISE = (
    "Check that `nvidia-smi` works on the host. Or use `--engine venv` (the real GPU, no "
    "containers) or `--gpu simulated`."
)


def fix_for(engine: Engine, device_group: int | None) -> str:
    """Return the steps that let this kind of engine attach a GPU."""
    is_rootless = "name=rootless" in (engine.info.get("SecurityOptions") or ())
    if podman := _podman_version(engine):
        fix = f"Install the NVIDIA Container Toolkit and run {_SPECIFY}."
        version = tuple(int(number) for number in re.findall(r"\d+", podman))
        if version < _PODMAN_WITH_CDI:
            fix = f"Podman {podman} ignores requests for a GPU; upgrade to 5.4 or later. {fix}"
    elif is_rootless:
        fix = (
            "This Docker is rootless. Install the NVIDIA Container Toolkit, run `nvidia-ctk "
            "runtime configure --runtime=docker --config=$HOME/.config/docker/daemon.json` and "
            "`sudo nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place`, and then "
            "`systemctl --user restart docker`."
        )
    else:
        fix = (
            "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure "
            "--runtime=docker` and restart Docker."
        )
    if is_rootless and device_group:
        fix += (
            f" /dev/nvidiactl is open only to group {device_group}, which a rootless engine "
            "cannot give to a trial."
        )
    return f"{fix} {_OTHERWISE}"


def warning_about(method: str, engine: Engine) -> str | None:
    """Return what can take a GPU that was attached in this way from a trial, if anything can."""
    if method == "CDI" or engine.info.get("CgroupDriver") != "systemd":
        return None
    how = "a device request, so"
    if method == "nvidia runtime":  # which chooses the old hook by default until then
        how = "the nvidia runtime, so with a Container Toolkit older than 1.18,"
    return (
        f"the GPU is attached by {how} `systemctl daemon-reload` can take it from a running trial, "
        f"which then fails. CDI is safe from that: run {_SPECIFY}, and turn on the engine's `cdi` "
        "feature if it is off."
    )


@engine_errors()
def _podman_version(engine: Engine) -> str | None:
    for component in engine.api.version().get("Components") or ():
        if component["Name"] == "Podman Engine":
            return str(component["Version"])
    return None

"""What a user is told about attaching a GPU, on engines that the tests cannot start."""

from types import SimpleNamespace

import pytest

from rlmatrix.hosts.containers import attach
from rlmatrix.hosts.gpus import hardware
from rlmatrix.model.errors import CannotRun, Unavailable
from rlmatrix.model.evidence import Evidence, Gpu, HostFacts

ROOTLESS = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}


def method_used(working, name="Engine", version="28.5.2", **info):
    described = {"Components": [{"Name": name, "Version": version}]}
    api, tried = SimpleNamespace(version=lambda: described), []

    def run(_image, _request):
        if tried[-1] not in working:
            raise Unavailable("refused")
        return Evidence(host=HostFacts(driver="550", gpus=[gpu]))

    def attached_by(attachment):
        tried.append(attachment.method)
        return SimpleNamespace(run=run)

    gpu = Gpu(name="A100", uuid="GPU-1", memory=1, capability="8.0")
    attach.find_gpus(
        SimpleNamespace(api=api, info=info, is_local=True), attached_by, str, required=True
    )
    return tried[-1]


@pytest.mark.parametrize(
    ("working", "cgroups", "used", "warns"),
    [
        (["device request", "nvidia runtime", "CDI"], "systemd", "CDI", False),
        (["device request", "nvidia runtime"], "systemd", "nvidia runtime", True),
        (["device request", "nvidia runtime"], "cgroupfs", "nvidia runtime", False),
        (["device request"], "systemd", "device request", True),
        (["device request"], "cgroupfs", "device request", False),
    ],
)
def test_the_way_that_can_lose_the_gpu_comes_last(capsys, working, cgroups, used, warns):
    assert method_used(working, CgroupDriver=cgroups) == used
    assert ("systemctl daemon-reload" in capsys.readouterr().err) == warns


@pytest.mark.parametrize(
    ("engine", "said", "unsaid"),
    [
        ({}, "sudo nvidia-ctk runtime configure", "group 44"),
        (ROOTLESS, "--config=$HOME/.config/docker/daemon.json", "sudo nvidia-ctk runtime"),
        (ROOTLESS, "open only to group 44", "Podman"),
        ({"name": "Podman Engine", "version": "5.3.2"}, "upgrade to 5.4", "runtime configure"),
        ({"name": "Podman Engine", "version": "5.4.0"}, "cdi generate", "upgrade"),
        ({"name": "Podman Engine", "version": "5.10.0-dev", **ROOTLESS}, "cdi generate", "upgrade"),
    ],
)
def test_the_advice_fits_the_engine(monkeypatch, engine, said, unsaid):
    monkeypatch.setattr(hardware, "device_group", lambda: 44)
    with pytest.raises(CannotRun) as refusal:
        method_used([], **engine)
    assert said in str(refusal.value) and unsaid not in str(refusal.value)


def test_a_fault_of_the_driver_is_not_blamed_on_the_toolkit():
    facts = HostFacts(gpu_error="cuInit: system not yet initialized (error 802)")
    launcher = SimpleNamespace(run=lambda *_: Evidence(host=facts))
    with pytest.raises(CannotRun, match="fabric manager"):
        attach.find_gpus(SimpleNamespace(is_local=False), lambda _: launcher, str, required=True)

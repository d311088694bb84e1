"""Trials that test the host's GPU before anything is concluded from them."""

import re
from collections.abc import Sequence

from rlmatrix.hosts.host import Launcher
from rlmatrix.hosts.simgpu import GPU_NAME
from rlmatrix.model.errors import Unusable
from rlmatrix.model.evidence import HostFacts
from rlmatrix.model.request import Placement, Request
from rlmatrix.model.text import one_line
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome.classify import classify


def what_failed(verdict: Verdict) -> str:
    """Return a failure in one line: a crash's or a hang's signature, or else its last line."""
    if verdict.outcome in ("segfault", "hang") and verdict.signature:
        return one_line(verdict.signature)
    return one_line(verdict.lines[-1])


def preflight(
    launcher: Launcher, handle: str, gpus: Sequence[str], placement: Placement | None = None
) -> None:
    """Raise Unusable unless the stack can launch a kernel on these cards."""
    arguments = ["-m", "rlmatrix_harness.selftests.preflight"]
    request = Request(arguments, gpus=gpus, timeout=300, placement=placement or Placement())
    evidence = launcher.run(handle, request)
    verdict = classify(evidence)
    problem = gpu_problem(evidence.host)
    if not problem and verdict.outcome != "pass":
        problem = what_failed(verdict)
    if problem:
        raise Unusable(f"the preflight failed on the GPU: {problem}")


def probe(
    launcher: Launcher, handle: str, gpus: Sequence[str] = (), driver: str | None = None
) -> HostFacts:
    """Run a trial that does nothing, and return what it saw of its host."""
    # In the order of nvidia-smi, which is what people choose devices by.
    env = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    # CUDA's first use after a boot needs a setuid program, which a user namespace would stop.
    request = Request(["-c", ""], gpus=gpus, env=env, isolate=False, placement=Placement(driver))
    return launcher.run(handle, request).host


def busy_gpus(launcher: Launcher, handle: str, gpus: Sequence[str]) -> dict[str, int]:
    """Return those of the cards that other work is using, each with the bytes that it holds."""
    return launcher.run(handle, Request(["-c", ""], gpus=gpus, trace=False)).busy_gpus


def foreign_libcuda(host: HostFacts) -> str | None:
    """Return libcuda's version if it is not the kernel driver's, as with forward compatibility."""
    match = re.search(r"\.so\.(\d{3,}\.[\d.]+)$", host.libcuda or "")
    return match[1] if match and match[1] != host.driver else None


def gpu_problem(host: HostFacts) -> str | None:
    """Return why this is not a real, usable GPU, or None if it is one."""
    if any(gpu.name.startswith(GPU_NAME) for gpu in host.gpus):
        return "the simulated GPU's library is on the loader's path"
    if not host.gpus:
        return host.gpu_error or "the driver did not answer"
    return None if host.driver else "the driver does not tell its version"

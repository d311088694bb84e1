"""Trials that test a stack or the host before anything is concluded from them."""

from collections.abc import Sequence
from dataclasses import replace

from rlmatrix import files
from rlmatrix.engines.engine import Engine
from rlmatrix.errors import Unavailable, Unusable
from rlmatrix.lock.lockfile import Lock
from rlmatrix.outcome.classify import classify
from rlmatrix.stack import AXES, Stack, is_within
from rlmatrix.text import one_line
from rlmatrix.trial.evidence import Host
from rlmatrix.trial.request import Placement, Request
from rlmatrix.trial.simgpu import GPU_NAME
from rlmatrix.verdict import Verdict


def _what_failed(verdict: Verdict) -> str:
    is_native = verdict.outcome in ("segfault", "hang")
    return one_line((verdict.signature if is_native else None) or verdict.lines[-1])


def identify(engine: Engine, handle: str) -> tuple[Stack, str]:
    """The stack that is really installed, and a digest of all its packages."""
    evidence = engine.run(handle, Request(["-m", "rlmatrix_harness.checks.identify"]))
    if "stack" not in evidence.facts:
        raise Unusable(f"the stack cannot be imported: {_what_failed(classify(evidence))}")
    stack = Stack(**evidence.facts["stack"])
    return stack, files.digest(evidence.host.python, evidence.facts["installed"])


def verify(engine: Engine, handle: str, lock: Lock) -> None:
    if not lock.pins:
        return
    found, _ = identify(engine, handle)
    asked = replace(lock.stack, python=".".join(lock.stack.python.split(".")[:2]))
    for axis in AXES:
        if not is_within(getattr(found, axis), getattr(asked, axis)):
            raise Unavailable(
                f"the build has {axis} {getattr(found, axis)}, not {getattr(asked, axis)}"
            )


def preflight(
    engine: Engine, handle: str, gpus: Sequence[str], placement: Placement | None = None
) -> None:
    arguments = ["-m", "rlmatrix_harness.checks.preflight"]
    request = Request(arguments, gpus=gpus, timeout=300, placement=placement or Placement())
    evidence = engine.run(handle, request)
    verdict = classify(evidence)
    if problem := gpu_problem(evidence.host) or (
        verdict.outcome != "pass" and _what_failed(verdict)
    ):
        raise Unusable(f"the preflight failed on the GPU: {problem}")


def probe(engine: Engine, handle: str, gpus: Sequence[str] = (), driver: str | None = None) -> Host:
    # In the order of nvidia-smi, which is what people choose devices by.
    env = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    # CUDA's first use after a boot needs a setuid program, which a user namespace would stop.
    request = Request(["-c", ""], gpus=gpus, env=env, isolate=False, placement=Placement(driver))
    return engine.run(handle, request).host


def gpu_problem(host: Host) -> str | None:
    """Why this is not a real, usable GPU."""
    if any(gpu.name == GPU_NAME for gpu in host.gpus):
        return "the simulated GPU's library is on the loader's path"
    if not host.gpus:
        return host.gpu_error or "the driver did not answer"
    return None if host.driver else "the driver does not tell its version"

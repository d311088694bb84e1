"""What to do about a machine on which CUDA finds no GPU."""

import os
import re

_NO_LIBRARY = "NVIDIA's driver is not installed, or its libcuda.so.1 is not on LD_LIBRARY_PATH."
# By what CUDA or NVML said. The first that matches wins.
_REMEDIES = {
    r"nvmlInit_v2: .*\(error 18\)|cuInit: .*\(error 80[34]\)": (
        "The driver's libraries and its kernel module have different versions. After an upgrade, "
        "a reboot cures that."
    ),
    r"nvmlInit_v2: .*\(error 9\)": (
        "The driver's libraries are installed, but its kernel module is not loaded: this machine "
        "has no card (as on a cluster's login node), or the module needs building or a reboot."
    ),
    r"nvmlInit_v2: .*\(error (4|17)\)": "This user or job may not open /dev/nvidia*.",
    r"cuInit: .*\(error 34\)": "That libcuda.so.1 is the CUDA toolkit's stub, not a driver.",
    r"cuInit: .*\(error 802\)": "NVIDIA's fabric manager is not running.",
}


def for_the_driver(problem: str) -> str | None:
    """Return the remedy for a known fault of the driver, or None.

    With these its library did load, so the fault is the same inside a container.
    """
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, problem):
            return remedy
    return None


def advise_on_no_gpu(problem: str) -> str:
    """Return the advice for a process of this machine in which CUDA finds no GPU."""
    check = "`nvidia-smi` must work as this user. `--gpu simulated` needs no card."
    remedy = _likeliest_remedy(problem)
    return f"{remedy} {check}" if remedy else check


def _likeliest_remedy(problem: str) -> str | None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if "SLURM_JOB_ID" in os.environ and not visible:
        return "Slurm gave this job no GPU; ask for one with `--gpus=1`."
    if "libcuda.so.1: cannot open" in problem:
        return _NO_LIBRARY
    if remedy := for_the_driver(problem):
        return remedy
    if visible is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which may hide every card."
    return None

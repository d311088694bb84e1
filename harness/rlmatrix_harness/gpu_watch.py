"""Reports the driver and GPUs as the trial sees them, and then follows their memory.

The supervisor sends SIGTERM once every process of the trial has ended. What the cards still hold
then is other people's, and is this program's last report.

It is a process of its own, because the supervisor must survive a driver that crashes or blocks.
It never takes a context.
"""

import contextlib
import re
import signal
import time
from pathlib import Path

from rlmatrix_harness import events
from rlmatrix_harness.libcuda import MOST_ON_AN_IDLE_GPU, Driver, DriverError, Nvml

_INTERVAL = 0.25
_SECONDS_TO_FREE = 2  # the driver frees a dead process's memory a little later


def _mapped_libcuda() -> str | None:
    """Return the path of the driver's library that this process has loaded."""
    match = re.search(r"/.*/lib(cuda|simgpu)\.so.*", Path("/proc/self/maps").read_text())
    return match[0] if match else None


def _version_in_file_name(libcuda: str | None) -> str | None:
    match = re.search(r"\.so\.(\d{3,}\.[\d.]+)$", libcuda or "")
    return match[1] if match else None


def _explain(error: OSError) -> str:
    """Return CUDA's error, followed by NVML's if that fails too.

    CUDA says the same of a missing kernel module and a hidden card. NVML tells them apart.
    """
    with contextlib.suppress(OSError):
        try:
            Nvml()
        except DriverError as refusal:
            return f"{error}; {refusal}"
    return str(error)


def main() -> None:
    """Report the GPUs, and then their memory until SIGTERM comes."""
    # Before the driver starts its threads, any of which could otherwise take the signal.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        driver = Driver()
        gpus = [driver.describe(device) for device in driver.devices()]
    except OSError as error:
        events.emit("host", facts={"gpu_error": _explain(error), "libcuda": _mapped_libcuda()})
        return
    nvml = None
    with contextlib.suppress(OSError):
        nvml = Nvml()
    libcuda = _mapped_libcuda()
    version_from_nvml = nvml.driver_version() if nvml else None
    version = version_from_nvml or _version_in_file_name(libcuda)
    facts = {"driver": version, "cuda": driver.cuda_version(), "gpus": gpus, "libcuda": libcuda}
    events.emit("host", facts=facts)
    if nvml:
        uuids = [str(gpu["uuid"]) for gpu in gpus]
        _follow_memory(nvml, uuids)
        _report_what_is_left(nvml, uuids)


def _used_memory(nvml: Nvml, uuids: list[str]) -> dict[str, int]:
    """Return the bytes in use on each card that NVML can tell of."""
    readings = {uuid: nvml.used_memory(uuid) for uuid in uuids}
    return {uuid: used for uuid, used in readings.items() if used is not None}


def _follow_memory(nvml: Nvml, uuids: list[str]) -> None:
    """Report each change in the cards' memory, until the trial is over."""
    reported = None
    while True:
        by_card = _used_memory(nvml, uuids)
        used = sum(by_card.values())
        if len(by_card) == len(uuids) and used != reported:
            events.emit("gpu_memory", used=used)
            reported = used
        if signal.sigtimedwait([signal.SIGTERM], _INTERVAL):
            return


def _report_what_is_left(nvml: Nvml, uuids: list[str]) -> None:
    end = time.monotonic() + _SECONDS_TO_FREE
    left = _used_memory(nvml, uuids)
    while max(left.values(), default=0) > MOST_ON_AN_IDLE_GPU and time.monotonic() < end:
        time.sleep(_INTERVAL)
        left = _used_memory(nvml, uuids)
    events.emit("others_gpu_memory", by_card=left)


if __name__ == "__main__":
    main()

"""Signs that this machine has an NVIDIA GPU, whether or not it works."""

import contextlib
import os
import stat
from pathlib import Path

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


def nvidia_sign(root: Path = Path("/")) -> str | None:
    """Return a file or a PCI device that shows an NVIDIA GPU, or None if nothing does."""
    for sign in ("dev/nvidiactl", "proc/driver/nvidia/version", "usr/lib/wsl/lib/libcuda.so.1"):
        if os.path.exists(root / sign):
            return f"/{sign}"
    for device in root.glob("sys/bus/pci/devices/*"):
        with contextlib.suppress(OSError):
            vendor = (device / "vendor").read_text().strip()
            device_class = (device / "class").read_text().strip()
            if vendor == _NVIDIA and device_class.startswith(_DISPLAY_CLASS):
                return f"PCI device {device.name}"
    return None


def device_group() -> int | None:
    """Return the group that a user needs for the GPU, where its files are not open to all."""
    with contextlib.suppress(OSError):
        status = os.stat("/dev/nvidiactl")
        if status.st_gid and not status.st_mode & stat.S_IWOTH:
            return status.st_gid
    return None


def platform_of(kernel: str) -> str:
    return "wsl2" if "microsoft" in kernel.lower() else "linux"

"""The CUDA driver API and NVML through ctypes, for code that must not load torch."""

import contextlib
import ctypes
import os
import uuid
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p

MOST_ON_AN_IDLE_GPU = 2**30  # an idle card reports its firmware's reserve as used
_LIBRARY = "libcuda.so.1"
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76
_MEMORY_V2 = 2 << 24 | 40  # the struct's version and size


class DriverError(OSError):
    """A call of CUDA or NVML returned an error."""


def gpu_with_context() -> str | None:
    """Return the UUID of a GPU on which this process has a context.

    This neither loads nor initialises CUDA.
    """
    try:
        library = ctypes.CDLL(_LIBRARY, mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    flags = c_uint()
    active = c_int()
    device = 0
    # Fails past the last device, and for every device before cuInit or after a fork.
    while library.cuDevicePrimaryCtxGetState(device, byref(flags), byref(active)) == 0:
        if active.value:
            return _uuid_of(library, device)
        device += 1
    return None


def _uuid_of(library: ctypes.CDLL, device: int) -> str:
    identity = ctypes.create_string_buffer(16)
    library.cuDeviceGetUuid(identity, device)
    return f"GPU-{uuid.UUID(bytes=identity.raw)}"


class Driver:
    """The CUDA driver, initialised. It takes no context before `open_context`."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(_LIBRARY)
        self._call("cuInit", 0)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, byref(text))
            raise DriverError(f"{function}: {(text.value or b'').decode()} (error {status})")

    def _integer(self, function: str, *arguments: object) -> int:
        """Return the integer that a function writes to its first argument."""
        value = c_int()
        self._call(function, byref(value), *arguments)
        return value.value

    def cuda_version(self) -> str:
        version = self._integer("cuDriverGetVersion")
        return f"{version // 1000}.{version % 1000 // 10}"

    def devices(self) -> list[int]:
        count = self._integer("cuDeviceGetCount")
        return [self._integer("cuDeviceGet", index) for index in range(count)]

    def describe(self, device: int) -> dict[str, object]:
        """Return a GPU's name, UUID, total memory and compute capability."""
        name = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", name, len(name), device)
        memory = c_size_t()
        self._call("cuDeviceTotalMem_v2", byref(memory), device)
        major = self._integer("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
        minor = self._integer("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
        return {
            "name": name.value.decode(),
            "uuid": _uuid_of(self._library, device),
            "memory": memory.value,
            "capability": f"{major}.{minor}",
        }

    def open_context(self, device: int) -> None:
        context = c_void_p()
        self._call("cuDevicePrimaryCtxRetain", byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def free_and_total_memory(self) -> tuple[int, int]:
        free = c_size_t()
        total = c_size_t()
        self._call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value, total.value

    def allocate(self, size: int) -> None:
        self._call("cuMemAlloc_v2", byref(c_void_p()), c_size_t(size))


class Nvml:
    """NVIDIA's management library, which sees what all processes hold of a GPU."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libnvidia-ml.so.1")
        if status := self._library.nvmlInit_v2():
            self._library.nvmlErrorString.restype = ctypes.c_char_p
            text = self._library.nvmlErrorString(status).decode()
            raise DriverError(f"nvmlInit_v2: {text} (error {status})")

    def driver_version(self) -> str | None:
        text = ctypes.create_string_buffer(96)
        failed = self._library.nvmlSystemGetDriverVersion(text, len(text))
        return None if failed else text.value.decode()

    def used_memory(self, gpu_uuid: str) -> int | None:
        """Return the bytes in use on a GPU, or None if NVML cannot tell.

        The driver's own reserve, up to 1 GB, is left out wherever NVML tells it apart.
        """
        handle = c_void_p()
        numbers = (ctypes.c_ulonglong * 5)(_MEMORY_V2)
        if self._library.nvmlDeviceGetHandleByUUID(gpu_uuid.encode(), byref(handle)):
            return None
        with contextlib.suppress(AttributeError):
            if not self._library.nvmlDeviceGetMemoryInfo_v2(handle, numbers):
                _version, total, reserved, free, _used = numbers
                return int(total - reserved - free)
        failed = self._library.nvmlDeviceGetMemoryInfo(handle, numbers)  # total, free, used
        return None if failed else int(numbers[2])

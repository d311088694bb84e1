"""What each message means. To teach rlmatrix a new one, add a row here and a case to its test.

Within a line the first rule that matches wins, so the specific come before the general.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    outcome: str
    name: str  # how the signature begins
    pattern: str
    within: str = ""  # must also match somewhere in the same traceback
    is_symptom: bool = False

    def matches(self, line: str, traceback: str) -> bool:
        return bool(
            re.search(self.pattern, line, re.IGNORECASE) and re.search(self.within, traceback)
        )


_IPC = r"_new_shared_cuda|rebuild_cuda_tensor|_share_cuda_|ipc_handle|rebuild_event|cudaIpc"
_CHILD = r"in _bootstrap|in spawn_main|in _worker_loop"
_CUDA = r"(CUDA (driver |runtime )?error( \(\d+\))? ?:|cuda\w+\(\)?.*Error \d+:|cu[A-Z]\w+:) "

# fmt: off
RULES = (
    Rule("environment", "container runtime failed",
         r"nvidia-container-(cli|runtime|toolkit)\S*: .*error|OCI runtime create failed"
         r"|could not select device driver|unresolvable CDI devices|unknown (or invalid )?runtime"
         r"|failed to discover GPU vendor"),
    Rule("environment", "driver too old",
         r"driver version is insufficient|NVIDIA driver on your system is too old"
         r"|PTX was compiled with an unsupported toolchain"
         r"|API call is not supported in the installed"
         r"|(cudaError|CUDA_ERROR_)(Insufficient_?Driver|Unsupported_?Ptx)"),
    Rule("environment", "driver mismatch",
         r"driver/library version mismatch|unsupported display driver|CUDA driver is a stub library"
         r"|forward compatibility was attempted|system not yet initialized"),
    Rule("environment", "GPU not supported",
         r"no kernel image is available|CUDA_ERROR_NO_BINARY_FOR_GPU|_STATUS_\w*ARCH_MISMATCH"),
    Rule("environment", "GPU not available",
         r"Found no NVIDIA driver|Failed to initialize NVML|GPU has fallen off the bus"
         r"|busy or unavailable|Torch not compiled with CUDA|No CUDA GPUs are available"
         r"|no CUDA-capable device|uncorrectable ECC error"),
    Rule("environment", "binary mismatch",
         r"(^[\w.]*Error: |error while loading|lookup error).*(undefined symbol|open shared obj)"
         r"|version `(GLIBC|GLIBCXX|CXXABI)_[\d.]+' not found"
         r"|Error: Numpy is not available|numpy\.dtype size changed|multiarray failed to import"
         r"|cuDNN version incompatibility"
         r"|CUDNN_STATUS_(SUBLIBRARY_)?VERSION_MISMATCH"),

    Rule("child-cuda", "CUDA after fork",
         r"Cannot re-initialize CUDA in forked|" + _CUDA + "initialization error"
         r"|cudaErrorInitializationError|CUDA_ERROR_NOT_INITIALIZED"
         r"|Unable to handle autograd's threading in combination with fork"),
    Rule("child-cuda", "CUDA after fork", r"CUDA driver initialization failed", within=_CHILD),
    Rule("environment", "GPU not available", r"CUDA driver initialization failed"),
    Rule("child-cuda", "CUDA tensor sent on", r"send CUDA tensor received from another process"),
    Rule("child-cuda", "wrong values received", r"wrong values received from a CUDA child"),

    Rule("gpu-oom", "CUDA out of memory",
         r"CUDA out of memory|" + _CUDA + "out of memory|CUDA_ERROR_OUT_OF_MEMORY"
         r"|cudaErrorMemoryAllocation|torch\.(cuda\.)?OutOfMemoryError"
         r"|(Cuda failure|\[CUDA\]).*out of memory|cuda\.\w+\.OutOfMemoryError"),
    Rule("host-oom", "host out of memory", r"CUDNN_STATUS_\w*HOST_ALLOCATION_FAILED"),
    Rule("gpu-oom", "CUDA library out of memory",
         r"CU(BLAS|DNN|SOLVER|SPARSE|RAND|FFT)\w*_ALLOC(ATION)?_FAILED"),
    Rule("child-cuda", "CUDA IPC failed",
         _CUDA + r"|invalid device pointer|pidfd_(open|getfd)|cudaIpc\w+.*fail", within=_IPC),

    Rule("fd-limit", "out of descriptors",
         r"Too many open files|received 0 items of ancdata|too many fds"
         r"|filedescriptor out of range in select"),
    Rule("shm", "shared memory full",
         r"unable to (write to|resize) file </?torch_|unable to allocate shared memory"
         r"|insufficient shared memory|out of shared memory|No space left.*/dev/shm"
         r"|Error while creating shared memory segment"),
    Rule("shm", "shared memory full", r"No space left on device",
         within=r"shared_memory\.py|multiprocessing/(synchronize|heap)\.py|_share_\w+_cpu_|/dev/shm"),
    Rule("environment", "disk full", r"No space left on device|Disk quota exceeded"),
    Rule("host-oom", "killed for memory",
         r"\boom[-_ ]?kill(er|ed)?\b|Out of memory: Kill|cgroup out of memory"),
    Rule("host-oom", "host out of memory",
         r"DefaultCPUAllocator: (can't|not enough)|Cannot allocate memory|std::bad_alloc"
         r"|^[\w.]*MemoryError\b"),

    Rule("segfault", "SIGSEGV",
         r"segmentation fault|\bSIGSEGV\b|: segfault at \w+|exit ?code:? (-11|139)\b|signal 11\b"),
    Rule("shm", "SIGBUS", r"\bbus error|\bSIGBUS\b"),

    Rule("cuda-error", "device-side assert",
         r"device-side assert triggered|thread: \[[\d,]+\] Assertion .* failed"),
    Rule("cuda-error", "illegal memory access",
         r"an illegal memory access|CUDA_ERROR_ILLEGAL_ADDRESS|misaligned address"
         r"|^=+ Invalid __(global|shared|local)__"),
    Rule("cuda-error", "CUDA library error",
         r"CU(BLAS|DNN|SOLVER|SPARSE|RAND)_STATUS_(?!SUCCESS)|CUFFT_\w*(ERROR|FAILED)"
         r"|unhandled cuda error|Unable to find a valid cuDNN algorithm"),
    Rule("cuda-error", "CUDA error",
         r"CUDA (driver |runtime )?error( \(\d+\))? ?:|(?-i:CUDA_ERROR_[A-Z])|NVRM: Xid"),

    # Timeouts say that something is stuck, unless an earlier or later message says why.
    Rule("hang", "timed out",
         r"^Timeout \(\d+:\d+:\d+|Failed to gather all collector output|DataLoader timed out"
         r"|collective operation timeout"
         r"|Error: .*\b(worker|collector)s?\b.*(timed out|within [\d.]+ ?s)",
         is_symptom=True),
    Rule("host-oom", "killed for memory",
         r"^Killed$|\d+ Killed\s|killed by signal: Killed|signal (9 \()?SIGKILL", is_symptom=True),
    Rule("shm", "shared memory unusable", r"unable to open shared memory object(?!.*No such file)",
         is_symptom=True),
)
# fmt: on

# Exceptions that mean only that another process has gone.
SYMPTOMS = re.compile(
    r"^(EOFError|BrokenPipeError|Connection(Reset|Refused)Error|_?queue\.Empty|TimeoutError)\b"
    r"|At least one process failed|exited unexpectedly|BrokenProcessPool|ProcessExitedException"
    r"|failed to initialize and closed the connection|process object is closed|handle is closed"
    r"|[Ww]orkers? .*\b(died|dead|terminated unexpectedly)|^subprocess\.CalledProcessError"
    r"|ChildFailedError|unable to open shared memory object"
)
# Lines that report trouble which the program then gets over.
HARMLESS = re.compile(
    r"^\S*:\d+: \w*Warning: |^\[?W[ \d]|^\S+ \S+: [WI] |\bWARN(ING)?\b|\bINFO\b"
    r"|^(CUDA kernel errors might|For debugging consider|Compile with `TORCH|Search for `)"
)

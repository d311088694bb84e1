"""The forms in which libraries and the system report each kind of failure.

A form says only which kind a failure is, never that there was one. Copy a new one from the source
that prints it, and add a case to its test. The first that matches wins. RE2 reads these too, so
no pattern may look ahead or behind.
"""

import functools
import re
from dataclasses import dataclass

# Where a library's message can begin, in one that a program has put its own words around.
_CLAUSE = r"(?:^|[:.,;!?)\]] +|\w(?:Error|Exception)\([\"']| \()"


@dataclass(frozen=True)
class Rule:
    """One form of message, and the kind of failure that it reports."""

    outcome: str
    name: str  # how the signature begins
    pattern: str
    type: str = ""  # the exception's, for a form that no other has
    within: str = ""  # must also match in its traceback
    is_symptom: bool = False
    detail: str = ""  # its group goes into the signature, for a form that covers many failures

    def name_for(self, message: str) -> str:
        """Return how the signature begins, with the message's detail if the rule takes one."""
        match = re.search(self.detail, message) if self.detail else None
        return f"{self.name}: {match[1]}" if match else self.name

    @functools.cached_property
    def as_clause(self) -> re.Pattern[str]:
        """The pattern, where it begins a line or a clause."""
        return re.compile(f"{_CLAUSE}(?:{self.pattern})", re.MULTILINE)


# Python's own exceptions whose message is the program's data, and never a library's report.
QUOTES_DATA = re.compile(
    r"(Assertion|Lookup|Key|Index|Type|Value|Attribute|Name|Syntax|Arithmetic|Unicode\w*"
    r"|NotImplemented|FileNotFound|FileExists|Permission|Import|ModuleNotFound|JSONDecode)Error"
)
STACK_MISMATCH = "stack mismatch"
BINARY_MISMATCH = "binary mismatch"
KILLED = "killed for memory"
NO_GPU = "GPU not available"
NO_MAPPINGS = "out of memory mappings (vm.max_map_count)"
_IPC = r"_new_shared_cuda|rebuild_cuda_tensor|_share_cuda_|ipc_handle|rebuild_event|cudaIpc"
IN_A_WORKER = r"in (_bootstrap|spawn_main|_worker_loop|reporting_run)"
_SHM = r"shared_memory\.py|multiprocessing/(synchronize|heap)\.py|_share_\w+_cpu_|/dev/shm|</torch_"
_CUDA = (
    r"((CUDA|cuda) (driver |runtime )?error( \(\d+\))? ?: |Cuda failure( \d+)? '"
    r"|Triton Error \[CUDA\]: )"
)
_DRIVER = rf"({_CUDA}|Error \d+: |cu[A-Z]\w+: )"
_STACK_LIBRARY = r"\S*(lib(cu|nv|nccl|torch|c10)|torch|tensordict)"

# fmt: off
MESSAGES = (
    Rule("environment", "driver too old",
         rf"{_DRIVER}(the provided PTX was compiled|API call is not supported in the installed)"
         r"|CUDA driver version is insufficient|The NVIDIA driver on your system is too old"
         r"|.*(cudaError|CUDA_ERROR_)(?i:Insufficient_?Driver|Unsupported_?Ptx)"),
    Rule("environment", "driver mismatch",
         rf"{_DRIVER}(system has unsupported display driver|CUDA driver is a stub library"
         r"|forward compatibility was attempted|system not yet initialized)"
         r"|[Dd]river/library version mismatch"),
    Rule("environment", "GPU not supported",
         r"no kernel image is available for"
         r"|.*(CUDA_ERROR_NO_BINARY_FOR_GPU|_STATUS_\w*ARCH_MISMATCH)"),
    Rule("environment", NO_GPU,
         r"Found no NVIDIA driver|Failed to initialize NVML|No CUDA GPUs are available"
         rf"|(all )?CUDA-capable device\S* \S+ busy or unavailable|no CUDA-capable device is"
         rf"|{_DRIVER}uncorrectable ECC error"),
    Rule("environment", NO_GPU, "Torch not compiled with CUDA", type="AssertionError"),
    # Expandable segments are shared by this call, which seccomp, Yama or an old kernel may deny.
    Rule("environment", "pidfd refused",
         r"pidfd_(open|getfd): ?(Operation not permitted|Function not implemented)"
         r"|The kernel on this machine does not support the pidfd_"),
    Rule("environment", BINARY_MISMATCH,
         r"undefined symbol|cannot open shared object|version `\w+_[\d.]+' not found"
         r"|Symbol not found|\S*multiarray failed to import", type="ImportError"),
    Rule("environment", BINARY_MISMATCH, r"numpy\.dtype size changed", type="ValueError"),
    Rule("environment", BINARY_MISMATCH,
         rf"{_STACK_LIBRARY}\S*: (undefined symbol|cannot open shared object|version `)"
         r"|Numpy is not available|cuDNN version incompatibility"
         r"|operator torchvision::\w+ does not exist"
         r"|.*CUDNN_STATUS_(SUBLIBRARY_)?VERSION_MISMATCH"),

    Rule("child-cuda", "CUDA after fork",
         rf"Cannot re-initialize CUDA in forked|{_DRIVER}initialization error"
         r"|.*(cudaErrorInitializationError|CUDA_ERROR_NOT_INITIALIZED)"
         r"|Unable to handle autograd's threading in combination with fork"),
    Rule("child-cuda", "CUDA after fork", "CUDA driver initialization failed", within=IN_A_WORKER),
    Rule("environment", NO_GPU, "CUDA driver initialization failed"),
    Rule("child-cuda", "CUDA tensor sent on", "Attempted to send CUDA tensor received from"),
    Rule("child-cuda", "wrong values received", "wrong values received from a CUDA child",
         type="ValueError"),

    Rule("gpu-oom", "CUDA out of memory",
         rf"CUDA out of memory|{_DRIVER}out of memory"
         r"|.*(CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation)"),
    Rule("gpu-oom", "CUDA out of memory", "", type=r"(torch|cupy)\.(\w+\.)*OutOfMemoryError"),
    Rule("host-oom", "host out of memory", r".*CUDNN_STATUS_\w*HOST_ALLOCATION_FAILED"),
    Rule("gpu-oom", "CUDA library out of memory",
         r".*CU(BLAS|DNN|SOLVER|SPARSE|RAND|FFT)\w*_ALLOC(ATION)?_FAILED"),
    Rule("child-cuda", "CUDA IPC failed",
         rf"{_CUDA}|invalid device pointer|.*(pidfd_(open|getfd)|cudaIpc\w+.*fail)", within=_IPC),

    Rule("fd-limit", "out of descriptors",
         r"\[Errno 2[34]\]|Too many open files( in system)?($|[.:]| \()"
         r"|received 0 items of ancdata"),
    Rule("fd-limit", "out of descriptors", "too many fds|filedescriptor out of range in select",
         type="ValueError"),
    Rule("shm", "shared memory full",
         r"unable to (write to|resize) file </?torch_|unable to allocate shared memory"
         r"|Error while creating shared memory segment"),
    Rule("shm", "shared memory full", r"\[Errno 28\]|No space left on device", within=_SHM),
    Rule("environment", "disk full",
         r"\[Errno (28|122)\]|No space left on device|Disk quota exceeded"),
    # Mapping a file takes no memory, so a small one fails only for want of room for mappings.
    Rule("error", NO_MAPPINGS, r"unable to mmap \d{1,9} bytes from file .*Cannot allocate memory"),
    Rule("error", NO_MAPPINGS, r"\[Errno 12\]",
         within=r"mmap\(\s*(self\.)?(_?fd|\w+\.fileno\(\))[^\n]*$"),
    Rule("host-oom", "host out of memory",
         r"\[Errno 12\]|DefaultCPUAllocator: (can't|not enough)|Cannot allocate memory($|\)| \()"
         r"|std::bad_alloc"),
    Rule("host-oom", "host out of memory", "",
         type=r"(_Array)?MemoryError|ray\.\S*OutOfMemoryError"),

    Rule("cuda-error", "device-side assert", rf"{_CUDA}device-side assert triggered"),
    Rule("cuda-error", "illegal memory access",
         rf"{_DRIVER}(an illegal memory access|misaligned address)|.*CUDA_ERROR_ILLEGAL_ADDRESS"),
    Rule("cuda-error", "CUDA library error",
         r".*(CU(BLAS|DNN|SOLVER|SPARSE|RAND)_STATUS_[A-RT-Z]|CUFFT_\w*(ERROR|FAILED))"
         r"|unhandled cuda error|ncclUnhandledCudaError|Unable to find a valid cuDNN algorithm",
         detail=r"(CU[A-Z]+_[A-Z_]+)"),
    Rule("cuda-error", "CUDA error", rf"{_CUDA}|.*CUDA_ERROR_[A-Z]",
         detail=r"(CUDA_ERROR_\w+|(?:(?<=rror: )|(?<='))[a-z][a-z ]*[a-z])"),

    # A library's deadline says that something is stuck, unless another failure says why.
    Rule("hang", "timed out",
         r"Failed to (gather all collector output|run all workers) within|DataLoader timed out"
         r"|Watchdog caught collective operation timeout|ParallelEnv timed out while waiting"
         r"|Timed out waiting \d+ms for (recv|send) operation"
         r"|Worker timed out after \S+s, increase|Timed out after \S+s waiting for message",
         is_symptom=True),
    Rule("hang", "timed out", r"Timed out (while )?waiting for",
         within=r"/torchrl/[^\n]*\n?[^\n]*$", is_symptom=True),
    # Old torch gives no errno, and the usual one is EMFILE.
    Rule("shm", "shared memory unusable", r"unable to open shared memory object \S+ in \S+ mode$",
         is_symptom=True),
)

# Lines that the kernel, a runtime or a launcher prints when a process is lost.
LAST_WORDS = (
    Rule("environment", "container runtime failed",
         r"nvidia-container-(cli|runtime|toolkit)\S*: .*error|OCI runtime create failed"
         r"|response from daemon: .*(could not select device driver|unresolvable CDI devices"
         r"|unknown (or invalid )?runtime|failed to discover GPU vendor)"),
    Rule("environment", "driver mismatch", r"^Failed to initialize NVML: Driver/library"),
    Rule("environment", NO_GPU,
         r"^Failed to initialize NVML: |GPU has fallen off the bus"),
    Rule("environment", BINARY_MISMATCH,
         r": (error while loading shared libraries|symbol lookup error): "
         r"|version `\w+_[\d.]+' not found \("),
    Rule("host-oom", KILLED,
         r"[Oo]ut of memory: Kill|Detected \d+ oom.kill event|invoked oom-killer"
         r"|oom-kill:constraint|task \d+: Out Of Memory|[Rr]eason\W+OOMKilled|OOMKilled\W+true"
         r"|/\d+ +OOMKilled"),
    Rule("host-oom", "host out of memory", r"throwing an instance of 'std::bad_alloc'"),
    Rule("cuda-error", "device-side assert", r"thread: \[[\d,]+\] Assertion .* failed"),
    Rule("cuda-error", "illegal memory access", r"^=+ Invalid __(global|shared|local)__"),
    Rule("cuda-error", "CUDA error", r"NVRM: Xid \("),
    Rule("hang", "timed out", r"^Timeout \(\d+:\d+:\d+", is_symptom=True),
    Rule("error", "tests failed", r"^(=+ )?[1-9]\d* (failed|errors?)(, .*)? in [\d.]+s",
         is_symptom=True),
)
# fmt: on

# For a quick look at any line, without the starts that would make that slow.
ANY_MESSAGE = "|".join(
    re.sub(r"(^|(?<=\|))(\.|\\S)\*", "", rule.pattern) for rule in MESSAGES if not rule.type
)
# Exceptions that mean only that another process has gone.
SYMPTOMS = re.compile(
    r"^([\w.]+\.)?(EOFError|BrokenPipeError|Connection(Reset|Refused)Error|Empty|TimeoutError"
    r"|BrokenProcessPool|ProcessExitedException|CalledProcessError|ChildFailedError)\b"
    r"|At least one process failed|exited unexpectedly|process object is closed|handle is closed"
    r"|failed to initialize and closed the connection|unable to open shared memory object"
    r"|[Ww]orkers?( \S+)?( process)? "
    r"(died|exited (while|before)|(is )?dead|terminated unexpectedly)"
    r"|Connection (closed|reset) by peer|remote process exited"
)
# Before a message, these say that the program got over it.
MILD_LEVEL = re.compile(
    r"\b(WARN(ING)?|INFO|DEBUG)\b|Warning: |\b[Ww]arning[:\]]|^\[[WI][ \d]|^[WI]\d{4}|: [WI] "
)

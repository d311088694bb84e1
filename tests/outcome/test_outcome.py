import csv
import json
from pathlib import Path

import pytest

from rlmatrix.hosts.payload import parse_evidence
from rlmatrix.model.evidence import Evidence, Process, Stop
from rlmatrix.outcome import signature
from rlmatrix.outcome.classify import classify
from rlmatrix.outcome.logs import read_log
from rlmatrix_harness.supervisor.memory import oom_kills

LOGS = Path(__file__).with_name("logs")
LABELS = list(csv.DictReader((LOGS / "labels.tsv").read_text().splitlines(), delimiter="\t"))


def evidence(*others, status=0, **fields):
    others = others or [{"pid": 2, "role": "worker"}]
    main = {"pid": 1, "role": "main", "exit_code": status, "ended": {"at": 9}}
    return parse_evidence(json.dumps({"processes": [main, *others], "seconds": 9, **fields}))


def traceback(message, path="/a/run.py", function="main", line=3):
    return f'Traceback (most recent call last):\n  File "{path}", line {line}, in {function}\n    f()\n{message}\n'


@pytest.mark.parametrize("row", LABELS, ids=lambda row: row["file"])
def test_labelled_logs(row):
    text = (LOGS / row["file"]).read_text()
    found = read_log(text)
    assert (found.outcome if found else "pass") == row["label"]
    assert (
        classify(evidence(status=int(row["label"] != "pass"), output=text)).outcome == row["label"]
    )
    assert classify(evidence(output=text)).outcome == "pass"  # words alone never fail a trial


def test_an_exception_that_a_parent_relays_is_decided_by_the_workers_traceback():
    message = "RuntimeError: CUDA error: invalid resource handle"
    original = traceback(message, "/site-packages/torch/storage.py", "_new_shared_cuda")
    found = read_log(f"{traceback(message)}\nWorker traceback:\n{original}")
    assert (found.outcome, found.signature) == (
        "child-cuda",
        "CUDA IPC failed <- torch._new_shared_cuda",
    )


@pytest.mark.parametrize(
    ("cause", "outcome"),
    [("Operation not permitted", "environment"), ("Bad file descriptor", "child-cuda")],
)
def test_sharing_that_the_host_forbids_is_no_finding(cause, outcome):
    text = traceback(f"RuntimeError: pidfd_getfd: {cause}", "/a/storage.py", "_new_shared_cuda")
    assert (
        classify(evidence(status=1, errors=[{"at": 1, "pid": 1, "text": text}])).outcome == outcome
    )


@pytest.mark.parametrize(
    ("message", "is_marked"),
    [
        ("AssertionError: not close", True),
        ("ValueError: wrong values received from a CUDA child", True),
        ("RuntimeError: Attempted to send CUDA tensor received from another process", False),
        ("RuntimeError: Cannot re-initialize CUDA in forked subprocess", False),
        ("RuntimeError: CUDA error: out of memory", False),
    ],
)
def test_the_race_is_named_only_where_a_stale_value_could_be_the_cause(message, is_marked):
    errors = [{"at": 2, "pid": 1, "text": traceback(message)}]
    verdict = classify(evidence(status=1, errors=errors, early_reads=[1]))
    assert ("(modelled race)" in verdict.signature) == is_marked


FORMS = {
    "gpu-oom": [
        "torch.AcceleratorError: CUDA error: out of memory",
        "RuntimeError: CUDA driver error: out of memory",
        "RuntimeError: cuda runtime error (2) : out of memory at THCCachingHostAllocator.cpp:278",
        "RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "RuntimeError: cusolver error: CUSOLVER_STATUS_ALLOC_FAILED, when calling `cusolverDnCreate(handle)`",
        "RuntimeError: cuFFT error: CUFFT_ALLOC_FAILED",
        "RuntimeError: Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions? Error 2: out of memory",
        "RuntimeError: worker 3 failed: RuntimeError('CUDA out of memory. Tried to allocate')",
        "DistBackendError: NCCL error in: a.cpp:1, unhandled cuda error (run with NCCL_DEBUG=INFO)\nLast error:\nCuda failure 2 'out of memory'",
        "RuntimeError: Triton Error [CUDA]: out of memory",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 4,000 bytes",
    ],
    "host-oom": [
        "MemoryError",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array",
        "RuntimeError: std::bad_alloc",
        "RuntimeError: unable to mmap 64000000000 bytes from file </torch_1_2>: Cannot allocate memory (12)",
        "RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed.",
    ],
    "shm": [
        "RuntimeError: unable to write to file </torch_1_2_3>: No space left on device (28)",
        "RuntimeError: unable to allocate shared memory(shm) for file </torch_1_2_3>: Success (0)",
    ],
    "fd-limit": [
        "RuntimeError: unable to open shared memory object </torch_1_2> in read-write mode: Too many open files (24)",
        "OSError: [Errno 23] Too many open files in system",
        "ValueError: too many fds",
    ],
    "child-cuda": ["torch.AcceleratorError: CUDA error: initialization error"],
    "cuda-error": [
        "RuntimeError: CUDA error: unspecified launch failure",
        "RuntimeError: CUDA error: invalid resource handle",
        "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
        "RuntimeError: CUDA error: the launch timed out and was terminated",
    ],
    "segfault": [
        "torch.multiprocessing.spawn.ProcessExitedException: process 0 terminated with signal SIGSEGV"
    ],
    "environment": [
        "RuntimeError: Found no NVIDIA driver on your system.",
        "RuntimeError: pidfd_getfd: Operation not permitted",
        "RuntimeError: The kernel on this machine does not support the pidfd_open syscall needed to use IPC",
        "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.",
        "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 804: forward compatibility was attempted on non supported HW",
        "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
        "OSError: [Errno 28] No space left on device",
    ],
    "hang": [
        "RuntimeError: Failed to run all workers within the 10000.0 sec time limit.",
        "RuntimeError: DataLoader timed out after 5 seconds",
    ],
    "error": [
        "KeyError: 'out of memory'",
        "ValueError: no room killed the zoom",
        "AssertionError",
        "AssertionError: CUDA out of memory. That was expected",
        "AssertionError: it printed:\nRuntimeError: CUDA out of memory.",
        "FileNotFoundError: [Errno 2] No such file or directory: 'CUDA out of memory.txt'",
        "OSError: [Errno 5] Input/output error: 'runs: Too many open files'",
        "OSError: libmujoco.so: cannot open shared object file: No such file or directory",
        "ImportError: cannot import name 'Collector' from 'torchrl.collectors'",
        "RuntimeError: the worker timed out on a bus error, a segmentation fault of the CAN model",
    ],
}


@pytest.mark.parametrize(
    ("outcome", "message"), [(o, m) for o, forms in FORMS.items() for m in forms]
)
def test_other_forms_of_exception(outcome, message):
    assert read_log(traceback(message)).outcome == outcome


@pytest.mark.parametrize(
    ("outcome", "text"),
    [
        (
            "segfault",
            "[91.2] python[77]: segfault at 0 ip 00007f sp 00007ffe error 4 in libcuda.so.535.1[7f+1]",
        ),
        ("segfault", 'Thread 1 "python" received signal SIGSEGV, Segmentation fault.'),
        ("host-oom", "Memory cgroup out of memory: Killed process 9 (python) total-vm:1kB"),
        ("gpu-oom", "50%\r" + traceback("RuntimeError: CUDA\xa0out of memory").replace("\n", "\r")),
        ("host-oom", "      Reason:       OOMKilled"),
        ("host-oom", "run.sh: line 3:  4242 Killed                  python run.py"),
        ("host-oom", "terminate called after throwing an instance of 'std::bad_alloc'"),
        ("cuda-error", "NVRM: Xid (PCI:0000:01:00): 31, pid=9, Ch 0000, MMU Fault"),
        (
            "environment",
            'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].',
        ),
        ("environment", "Failed to initialize NVML: Unknown Error"),
        ("error", traceback("ValueError: x").replace("f()", 'raise E("CUDA out of memory")')),
    ],
)
def test_other_forms_of_message(outcome, text):
    assert read_log(text).outcome == outcome


def test_signatures_ignore_paths_lines_numbers_and_versions():
    old = traceback(
        "RuntimeError: bad 0x7f01 in /tmp/a1/x, pid 12",
        "/v/lib/python3.10/site-packages/torchrl/collectors/collectors.py",
        "rollout",
        9,
    )
    new = traceback(
        "RuntimeError: bad 0x55aa in /var/b/y, pid 977",
        "/usr/lib/python3/dist-packages/torchrl/collectors/_single.py",
        "rollout",
        1814,
    )
    assert (
        read_log(old).signature
        == read_log(new).signature
        == "RuntimeError: bad N in PATH, pid N <- torchrl.rollout"
    )
    spellings = (
        "RuntimeError: CUDA error: out of memory",
        "torch.AcceleratorError: CUDA error: out of memory",
    )
    assert len({read_log(traceback(each)).signature for each in spellings}) == 1


@pytest.mark.parametrize(
    ("name", "stable"),
    [
        ("libcuda.so.535.309.01", "libcuda.so.1"),
        ("libcuda.so.1.1", "libcuda.so.1"),
        ("libcudart.so.12", "libcudart.so"),
        ("libcudart-9335f6a2.so.12", "libcudart.so"),
        ("libc-2.31.so", "libc.so.6"),
        ("_C.cpython-310-x86_64-linux-gnu.so", "_C.so"),
        ("libpython3.11.so.1.0", "python"),
        ("python3.10", "python"),
    ],
)
def test_library_names(name, stable):
    assert signature.library(name) == stable


def error(at, message, pid=2):
    return {"pid": pid, "at": at, "step": at * 10, "text": traceback(message)}


def test_the_first_cause_wins_with_its_step():
    crash = {"pid": 3, "role": "worker", "signal": "SIGSEGV", "ended": {"at": 4, "step": 40}}
    errors = [error(1, "EOFError"), error(5, "RuntimeError: CUDA error: out of memory")]
    verdict = classify(evidence(crash, status=1, errors=errors))
    assert (verdict.outcome, verdict.step) == ("segfault", 40)
    assert classify(evidence(crash, errors=[error(2, "KeyError: 1", pid=1)])).outcome == "error"


def test_a_crash_after_an_exception_is_kept_beside_it_and_an_effect_is_not():
    crash = {"pid": 3, "role": "worker", "signal": "SIGSEGV", "ended": {"at": 4}}
    verdict = classify(evidence(crash, errors=[error(2, "KeyError: 1", pid=1)]))
    assert [each.outcome for each in (verdict, *verdict.later)] == ["error", "segfault"]
    assert not classify(evidence(crash, status=1, errors=[error(5, "KeyError: 1", pid=1)])).later
    verdict = classify(
        evidence({**crash, "signal": "SIGABRT"}, errors=[error(2, "KeyError", pid=1)])
    )
    assert [each.signature for each in verdict.later] == ["SIGABRT"]


def test_a_recovered_error_in_the_output_does_not_outrank_the_one_that_was_raised():
    output = "RuntimeError: CUDA out of memory. Retrying with a smaller batch\n"
    assert (
        classify(evidence(status=1, errors=[error(2, "KeyError: 1")], output=output)).outcome
        == "error"
    )


def test_a_kernel_that_gets_past_the_simulated_gpu_voids_only_what_follows():
    escaped = {"at": 3, "reason": "needs a GPU"}
    assert classify(evidence(not_run=escaped)).reason == "needs a GPU"
    assert classify(evidence(not_run=escaped, errors=[error(4, "KeyError")])).outcome == "not-run"
    assert classify(evidence(not_run=escaped, errors=[error(2, "KeyError")])).outcome == "error"


def test_an_abort_is_named_by_the_uncaught_exception():
    aborted = {"pid": 2, "role": "worker", "signal": "SIGABRT", "ended": {"at": 1}}
    output = (LOGS / "39-terminate-c10-cuda-error.log").read_text()
    assert classify(evidence(aborted, output=output)).outcome == "cuda-error"
    assert classify(evidence(aborted, output="Segmentation fault")).signature == "SIGABRT"


OOM = traceback("RuntimeError: CUDA error: out of memory")
HANDLED = "\nDuring handling of the above exception, another exception occurred:\n\n"


@pytest.mark.parametrize(
    "text",
    [
        traceback("KeyError: 'a'") + HANDLED + OOM,
        traceback("OSError: libGL.so: cannot open shared object file: No such file")
        + HANDLED
        + OOM,
        OOM + HANDLED + traceback("AttributeError: no attribute 'procs'"),
        traceback(
            "torch.multiprocessing.spawn.ProcessRaisedException: \n\n-- Process 0 terminated with the following error:"
        )
        + OOM,
        traceback("RuntimeError: The following operation failed in the TorchScript interpreter.")
        + "RuntimeError: CUDA out of memory.",
    ],
)
def test_a_wrapping_or_handled_exception_does_not_hide_the_failure(text):
    assert (
        classify(evidence(status=1, errors=[{"pid": 1, "at": 1, "text": text}])).outcome
        == "gpu-oom"
    )


CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"


@pytest.mark.parametrize(
    ("link", "named_by"),
    [(CAUSED, "KeyError: 'a' <- run.load"), (HANDLED, "ValueError: b <- run.main")],
)
def test_the_deciding_lines_have_both_ends_of_a_chain(link, named_by):
    verdict = read_log(
        traceback("KeyError: 'a'", function="load") + link + traceback("ValueError: b")
    )
    assert verdict.signature == named_by
    assert all(each in "\n".join(verdict.lines) for each in ("KeyError: 'a'", "ValueError: b"))


def test_an_exception_group_is_decided_by_its_member():
    member = "".join(f"    | {line}\n" for line in OOM.splitlines())
    text = (
        '  + Exception Group Traceback (most recent call last):\n  |   File "a.py", line 1, in f\n'
        f"  | ExceptionGroup: in a TaskGroup (1 sub-exception)\n  +-+---- 1 ----\n{member}    +----\n"
    )
    assert read_log(text).signature == "CUDA out of memory <- run.main"


@pytest.mark.parametrize(
    ("message", "stable"),
    [
        ("SumSegmentTreeFp32 is not available. See", "SumSegmentTreeFp32 is not available"),
        ("mat1 of float64 in conv2d (64x3 and 1e-05)", "mat1 of float64 in conv2d (N and N)"),
        (
            "worker3 on cuda:1 lost Process-12, psm_3fa85f64",
            "workerN on cuda:N lost Process-N, psm_N",
        ),
        ("no run a3f9c2e1 or x7k2m9qp in tmpab_x1z9k", "no run N or N in tmpN"),
        ("word " * 15 + "at (/a/b) and more", "word " * 15 + "at"),
    ],
)
def test_a_signature_keeps_names_and_drops_what_varies(message, stable):
    assert signature.message(f"E: {message}") == f"E: {stable}"


def test_a_signature_tells_errors_of_cuda_apart():
    launch = traceback("RuntimeError: CUDA error: unspecified launch failure", path="C:\\a\\run.py")
    assert read_log(launch).signature == "CUDA error: unspecified launch failure <- run.main"
    cudnn = "RuntimeError: cuDNN error: CUDNN_STATUS_BAD_PARAM"
    assert read_log(cudnn).signature == "CUDA library error: CUDNN_STATUS_BAD_PARAM"


def test_a_failure_of_the_ballast_is_no_reproduction():
    failed = {
        "errors": [{"pid": 2, "at": 1, "text": OOM}],
        "not_run": {"at": 2, "reason": "not filled"},
    }
    assert classify(evidence({"pid": 2, "role": "helper"}, status=1, **failed)).outcome == "not-run"


def test_a_program_that_was_only_tried_does_not_hide_a_crash():
    crash = {"pid": 3, "role": "worker", "signal": "SIGSEGV", "ended": {"at": 4}}
    assert (
        classify(evidence(crash, errors=[error(1, "ModuleNotFoundError: x")])).outcome == "segfault"
    )


def test_a_harmless_line_does_not_take_a_failure_out_of_the_rate():
    output = "no viewer: libGL.so.1: cannot open shared object file: No such file or directory"
    assert classify(evidence(status=1, output=output)).outcome == "error"


def test_an_interrupt_excuses_only_itself():
    worker = {"pid": 2, "role": "worker", "received": {"SIGINT": 1}}
    interrupt = {**error(2, "KeyboardInterrupt"), "signal": "SIGINT"}
    assert classify(evidence(worker, errors=[interrupt])).outcome == "pass"
    assert classify(evidence(worker, errors=[error(2, "MemoryError")])).outcome == "host-oom"


def test_a_neighbours_oom_kill_is_not_ours():
    assert classify(evidence(oom_kills=1, contained=False)).outcome == "pass"
    assert classify(evidence(oom_kills=1, contained=True)).outcome == "host-oom"


def test_evidence_without_an_end_is_no_pass():
    assert classify(Evidence()).outcome == "not-run"


@pytest.mark.parametrize(
    ("membership", "path", "counters"),
    [
        ("0::/", "memory.events", "oom 9\noom_kill 2\noom_group_kill 7"),
        ("0::/user.slice/a", "user.slice/a/memory.events", "oom_kill 2"),
        (
            "4:memory:/docker/abc\n0::/",
            "memory/memory.oom_control",
            "oom_kill_disable 0\noom_kill 2",
        ),
    ],
)
def test_oom_kills_in_both_cgroup_versions(tmp_path, membership, path, counters):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(counters)
    (tmp_path / "cgroup").write_text(membership)
    assert oom_kills(tmp_path, str(tmp_path / "cgroup")) == 2


@pytest.mark.parametrize(
    ("innermost", "stalled", "outcome"),
    [
        ("call_twin", True, "not-run"),
        ("simulate", False, "not-run"),
        ("simulate", True, "hang"),
        ("_copy", False, "hang"),
    ],
)
def test_arithmetic_that_outlasts_the_time_on_the_simulated_gpu_is_no_hang(
    innermost, stalled, outcome
):
    stack = (
        "Thread 0x7f (most recent call first):\n"
        '  File "/site-packages/torch/_ops.py", line 723 in __call__\n'
        f'  File "/trial/harness/rlmatrix_harness/simgpu/kernels.py", line 88 in {innermost}\n'
    )
    main = Process(pid=1, role="main", killed_for="end", python_stack=stack)
    stop = Stop(at=60, stalled=stalled, reports_progress=False, silent_for=60)
    assert classify(Evidence(processes=[main], stopped=stop)).outcome == outcome


def aborted(pid, at, role, library="libstdc++.so.6"):
    fault = {"at": at, "signal": "SIGABRT", "frames": [{"library": library, "offset": 1}]}
    ended = {"ended": {"at": at}, "signal": "SIGABRT", "fault": fault}
    return {"pid": pid, "parent": 1, "role": role, **ended}


def uncaught(*messages):
    start = "terminate called after throwing an instance of 'c10::Error'"
    return "".join(f"{start}\n  what():  {each}\n" for each in messages)


def test_each_abort_has_its_own_message():
    output = uncaught("CUDA error: out of memory", "Connection reset by peer")
    both = evidence(aborted(3, 5, "worker"), aborted(2, 1, "worker"), output=output)
    assert classify(both).outcome == "gpu-oom"


@pytest.mark.parametrize("probe_at", [1, 7])
def test_a_probes_message_does_not_excuse_another_abort(probe_at):
    output = uncaught("CUDA error: no kernel image is available for execution on the device")
    both = aborted(2, probe_at, None), aborted(3, 5, "worker", "libc.so.6")
    assert classify(evidence(*both, output=output)).signature.startswith("SIGABRT")


def test_a_crash_of_the_simulated_gpu_is_no_tests_failure():
    fault = {"at": 2, "signal": "SIGSEGV", "frames": [{"library": "libsimgpu.so", "offset": 1}]}
    main = {"pid": 1, "role": "main", "ended": {"at": 2}, "signal": "SIGSEGV", "fault": fault}
    for tests, outcomes in (([{"name": "t", "at": 1}], {"t": "not-run"}), ([], {})):
        verdict = classify(evidence(processes=[main], tests=tests))
        assert (verdict.outcome, verdict.tests) == ("not-run", outcomes)
        assert verdict.reason.startswith("needs a GPU")


PACKAGES = "/venv/lib/python3.11/site-packages"
MISSING = "cannot open shared object file: No such file or directory"


@pytest.mark.parametrize(
    ("message", "importer", "outcome"),
    [
        ("ImportError: /project/tests/myext.so: undefined symbol: gone", "/project/a.py", "error"),
        (f"ImportError: libmine.so: {MISSING}", "/project/a.py", "error"),
        (f"OSError: libcustom_env.so: {MISSING}", "/lib/python3.11/ctypes/__init__.py", "error"),
        (
            "OSError: /project/torch_ops.so: undefined symbol: f",
            f"{PACKAGES}/torch/_ops.py",
            "error",
        ),
        (
            f"ImportError: {PACKAGES}/mine/_C.so: undefined symbol: _ZN3c10",
            "/project/a.py",
            "error",
        ),
        ("ValueError: numpy.dtype size changed", f"{PACKAGES}/mine/fast.py", "error"),
        ("ImportError: cannot import name 'x' from 'y'", "/project/torch_utils.py", "error"),
        (
            f"ImportError: {PACKAGES}/torchrl/_torchrl.so: undefined symbol: f",
            "/a.py",
            "environment",
        ),
        (f"ImportError: libgomp.so.1: {MISSING}", f"{PACKAGES}/torch/__init__.py", "environment"),
        (f"OSError: libcuda.so.1: {MISSING}", "/project/a.py", "environment"),
    ],
)
def test_only_a_library_of_the_stack_or_the_host_is_the_environment(message, importer, outcome):
    text = traceback(message, importer, "<module>")
    verdict = classify(evidence(status=1, errors=[{"at": 1, "pid": 1, "text": text}]))
    assert verdict.outcome == outcome


def test_a_program_of_the_users_that_lacks_its_library_is_their_error():
    output = f"./simulator: error while loading shared libraries: libmine.so: {MISSING}"
    assert classify(evidence(status=127, output=output)).outcome == "error"

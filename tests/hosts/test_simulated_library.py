"""The simulated GPU's C library, through the driver API and without torch."""

import os
import subprocess
import sys

import pytest

from rlmatrix.hosts import simgpu
from support.project import ROOT

TAKE_A_CONTEXT = """
import os, sys
from rlmatrix_harness.libcuda import Driver
driver = Driver()
if "fork" in sys.argv and os.fork():
    sys.exit(os.wait()[1])
try:
    driver.open_context(0)
    print("ok")
except OSError as error:
    print(error)
sys.stdin.read()
"""


@pytest.fixture
def env(tmp_path):
    folder = simgpu.libraries()["libcuda.so.1"].parent
    return {
        "LD_LIBRARY_PATH": folder,
        "RLMATRIX_SIM_LEDGER": tmp_path / "ledger",
        "RLMATRIX_SIM_MEMORY_MIB": "600",
    }


@pytest.fixture
def start(env):
    started = []

    def run(*arguments):
        command = [sys.executable, "-uc", TAKE_A_CONTEXT, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=ROOT / "harness", env=env, text=True, **pipes))
        return started[-1], started[-1].stdout.readline()

    yield run
    for process in started:
        process.communicate()


def test_contexts_fill_the_card_until_a_holder_dies(start):
    (holder, first), (_, second), (_, third) = start(), start(), start()
    assert (first, second) == ("ok\n", "ok\n") and "out of memory" in third
    holder.kill()
    holder.wait()
    assert start()[1] == "ok\n"


def test_a_fork_after_initialisation_cannot_use_it(start):
    assert "initialization error" in start("fork")[1]


def test_it_asks_for_no_version_of_the_hosts_glibc():
    contents = [path.read_bytes() for path in simgpu.libraries().values()]
    assert len(contents) == 3
    assert not any(b"GLIBC_" in each or b"libc.so" in each for each in contents)


COPY_LATER = """
import ctypes, time
cuda, pinned = ctypes.CDLL("libcuda.so.1"), ctypes.POINTER(ctypes.c_char)()
cuda.cudaMallocHost(ctypes.byref(pinned), 9000)
cuda.cudaMemcpyAsync(pinned, b"x" * 9000, 9000, 2)
"""


@pytest.mark.parametrize(
    ("then", "is_told"),
    [
        ("cuda.cudaDeviceSynchronize()", False),
        ("cuda.cudaEventQuery()", False),
        ("time.sleep(3)", False),
        ("while pinned[8999] != b'x': pass", True),
        ("assert pinned[5000] == b'\\0'; cuda.cudaStreamSynchronize()", True),
    ],
)
def test_a_copy_to_pinned_memory_arrives_late_and_an_early_read_is_told(env, then, is_told):
    program = f"{COPY_LATER}{then}\nprint(pinned[:9000] == b'x' * 9000)"
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (done.stdout, '"early_read"' in done.stderr) == ("True\n", is_told)


def test_a_question_that_it_cannot_answer_needs_a_gpu(env):
    program = "import ctypes as c; print(c.CDLL('libcuda.so.1').cudaDeviceGetAttribute(c.byref(c.c_int()), 38, 0))"
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.stdout == "801\n" and "needs a GPU" in done.stderr


def test_a_process_cannot_open_its_own_handle_or_close_its_own_memory(env):
    program = """
import ctypes as c
class Handle(c.Structure): _fields_ = [("bytes", c.c_char * 64)]
cuda, memory, handle = c.CDLL("libcuda.so.1"), c.c_void_p(), Handle()
cuda.cudaMalloc(c.byref(memory), 512), cuda.cudaIpcGetMemHandle(c.byref(handle), memory)
print(cuda.cudaIpcOpenMemHandle(c.byref(c.c_void_p()), handle), cuda.cudaIpcCloseMemHandle(memory))
"""
    assert subprocess.check_output([sys.executable, "-c", program], env=env) == b"201 1\n"


def test_programs_see_the_kernel_of_the_rows_platform(env):
    program = [sys.executable, "-c", "import platform; print(platform.uname().release)"]
    env |= {"LD_PRELOAD": "libsimgpu.so"}
    assert subprocess.check_output(program, env=env, text=True).strip() == os.uname().release
    assert b"microsoft" in subprocess.check_output(
        program, env=env | {"RLMATRIX_SIM_PLATFORM": "wsl2"}
    )

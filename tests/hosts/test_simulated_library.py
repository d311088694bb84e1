"""The simulated GPU's C library, through the driver API and without torch."""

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
def start(tmp_path):
    folder = simgpu.libraries()["libcuda.so.1"].parent
    env = {
        "LD_LIBRARY_PATH": folder,
        "RLMATRIX_SIM_LEDGER": tmp_path / "ledger",
        "RLMATRIX_SIM_MEMORY_MIB": "600",
    }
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

"""NVIDIA's own libcuda and NVML, from Debian, on a machine without a card."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from rlmatrix.hosts.gpus import hardware
from rlmatrix.image import debian
from rlmatrix.matrix.load import NO_MATRIX
from rlmatrix.system.downloads import fetch
from support.project import ROOT

pytestmark = pytest.mark.extended
# Given root's powers, these libraries create /dev/nvidiactl, and then the machine seems to have a GPU.
POWERLESS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


@pytest.fixture(scope="module")
def libraries(tmp_path_factory, skip_without):
    skip_without(None if shutil.which("dpkg") else "needs dpkg")
    folder, mirror = tmp_path_factory.mktemp("nvidia"), NO_MATRIX.mirrors.debian.rstrip("/")
    stanzas = debian.read_index(mirror, "non-free")
    for name in ("libcuda1", "libnvidia-ml1"):
        package = dict(re.findall(r"(?m)^(\S+): (.*)", stanzas[name]))
        (folder / name).write_bytes(
            fetch(f"{mirror}/{package['Filename']}", name, package["SHA256"])
        )
        subprocess.run(["dpkg", "-x", folder / name, folder], check=True)
    return next(folder.rglob("libcuda.so.1")).parent


@pytest.mark.parametrize(
    ("library", "prefix"), [("libcuda.so.1", "cu"), ("libnvidia-ml.so.1", "nvml")]
)
def test_each_symbol_that_the_harness_binds_is_there(libraries, library, prefix):
    source = (ROOT / "harness/rlmatrix_harness/libcuda.py").read_text()
    bound = set(re.findall(rf'[."]({prefix}[A-Z]\w+)', source))
    assert {"cuInit", "nvmlInit_v2"} & bound
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", libraries / library], text=True
    )
    assert bound - set(listing.split()) == set()


@pytest.mark.skipif(bool(hardware.nvidia_sign()), reason="this machine has a real GPU")
@pytest.mark.parametrize(
    "arguments", [("run", "--gpu=real"), ("doctor", "--gpu=real"), ("doctor",)], ids=" ".join
)
def test_a_driver_without_a_card_is_told_apart_from_no_driver(project, libraries, arguments):
    # Unless a real GPU is asked for, only a sign of one makes its absence an error.
    sign = None if "--gpu=real" in arguments else "PCI device 0000:01:00.0"
    program = f"from rlmatrix import cli; from rlmatrix.hosts.gpus import hardware; hardware.nvidia_sign = lambda: {sign!r}; cli.main()"
    env = {k: v for k, v in project.env.items() if not k.startswith(("SLURM_", "CUDA_"))}
    done = subprocess.run(
        [*POWERLESS, sys.executable, "-c", program, *arguments, "--engine=venv"],
        cwd=project.folder,
        env={**env, "LD_LIBRARY_PATH": str(libraries)},
        capture_output=True,
        text=True,
    )
    said = done.stdout + done.stderr
    print(said)
    assert done.returncode == 3 and not hardware.nvidia_sign()
    assert "cuInit: no CUDA-capable device is detected (error 100)" in said
    assert "Driver Not Loaded" in said and "its kernel module is not loaded" in said
    assert "--gpu simulated" in said and not list(project.folder.glob("results/local/trials/*"))

"""Compiles the simulated GPU's C library on the host."""

import functools
import os
import shlex
import shutil
from pathlib import Path

from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.system import files, harness, paths, tools

GPU_NAME = "Simulated GPU"
# Raise this when a change to the simulated GPU could give a case of `stress` another verdict.
REVISION = 3
_SOURCES = paths.IMAGES / "simgpu"
_SHARED = ("-shared", "-nostdlib")  # linked against no glibc, so that it loads with any
_FLAGS = "-fPIC -O2 -std=gnu11 -ffreestanding -fno-stack-protector -fvisibility=hidden".split()


@functools.cache
def code_digest() -> str:
    """Return a digest of the simulated GPU's code, both the library's and the harness's."""
    library = files.digest_of_files((path.name, path) for path in files.files_under(_SOURCES))
    return digest(library, harness.digest_of("simgpu/"))


def libraries() -> dict[str, Path]:
    """Return the libraries by their names. They are compiled into the cache once."""
    folder = files.make_once(paths.cache("simgpu") / code_digest(), compile_into)
    return {path.name: path for path in folder.glob("lib*")}


def compile_into(folder: Path, *options: str) -> None:
    """Compile the stand-ins for libcuda and NVML. `options` go to the compiler."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise Unavailable(f"the simulated GPU needs a C compiler, and `{compiler[0]}` is not found")
    purpose = "compile the simulated GPU"
    sources = sorted(_SOURCES.glob("*.c"))
    compile_cuda = [*compiler, *_SHARED, *_FLAGS, *options, "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
    tools.run(purpose, *compile_cuda, *sources, "-o", "libsimgpu.so", cwd=folder)
    shutil.copy(folder / "libsimgpu.so", folder / "libcuda.so.1")
    # Empty: NVML's functions are found in the library that it depends on, which has the state.
    link_nvml = [*compiler, *_SHARED, "-Wl,--no-as-needed,-soname,libnvidia-ml.so.1"]
    tools.run(purpose, *link_nvml, "libsimgpu.so", "-o", "libnvidia-ml.so.1", cwd=folder)

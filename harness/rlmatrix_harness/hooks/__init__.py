"""What every Python process of a trial does before its workload. Nothing here imports torch."""

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

from rlmatrix_harness import passive
from rlmatrix_harness.hooks import contexts, errors, lifecycle, quick_imports, seeds, start_method
from rlmatrix_harness.hooks.imports import after_import


def install() -> None:
    """Install the hooks that the trial's environment variables ask for."""
    # The first Python takes the mark, whatever program stands between it and the supervisor.
    is_top = bool(os.environ.pop("RLMATRIX_TOP", None))
    lifecycle.install(is_top=is_top)
    errors.install()
    contexts.install()
    if is_top:
        seeds.install(int(os.environ["RLMATRIX_SEED"]))
    if method := os.environ.get("RLMATRIX_START_METHOD"):
        start_method.force(method)
    if quick_imports.VARIABLE in os.environ:
        quick_imports.install()
    if "RLMATRIX_CHECK" in os.environ:
        passive.install()
    if "RLMATRIX_SIM_LEDGER" in os.environ:
        after_import("torch.cuda", _simulate_kernels)
        after_import("triton.backends.nvidia.driver", _refuse_triton)  # from Triton 3.0
        after_import("triton.runtime.driver", _refuse_triton)  # before that
    _run_shadowed_sitecustomize()


def _simulate_kernels(cuda: ModuleType) -> None:
    def register() -> None:
        from rlmatrix_harness.simgpu import register

        register()

    # Runs when CUDA is initialised, so processes that stay on the CPU pay nothing.
    cuda._lazy_call(register)


def _refuse_triton(driver: ModuleType) -> None:
    """Make Triton's start report that it needs a real GPU.

    It would fail while it compiles its own launcher, before the simulated GPU hears of it.
    """

    def refuse(_self: object) -> None:
        from rlmatrix_harness.simgpu.library import needs_a_gpu

        needs_a_gpu("Triton's kernels")

    if utilities := getattr(driver, "CudaUtils", None):
        utilities.__init__ = refuse


def _run_shadowed_sitecustomize() -> None:
    """Run the sitecustomize.py that Python would have found without the harness's."""
    harness_folder = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    other_folders = [entry for entry in sys.path if entry != harness_folder]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", other_folders)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))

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
    # The first Python takes the mark, whatever program stands between it and the supervisor.
    is_top = bool(os.environ.pop("RLMATRIX_TOP", None))
    lifecycle.install(is_top)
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
        for name in ("triton.backends.nvidia.driver", "triton.runtime.driver"):  # from 3.0, before
            after_import(name, _refuse_triton)
    _run_shadowed_sitecustomize()


def _simulate_kernels(cuda: ModuleType) -> None:
    def register() -> None:
        from rlmatrix_harness.simgpu import register

        register()

    # Runs when CUDA is initialised, so processes that stay on the CPU pay nothing.
    cuda._lazy_call(register)


def _refuse_triton(driver: ModuleType) -> None:
    """It would fail while it compiles its own launcher, before the simulated GPU hears of it."""

    def refuse(_self: object) -> None:
        from rlmatrix_harness.simgpu.library import needs_a_gpu

        needs_a_gpu("Triton's kernels")

    if utilities := getattr(driver, "CudaUtils", None):
        utilities.__init__ = refuse


def _run_shadowed_sitecustomize() -> None:
    ours = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    others = [entry for entry in sys.path if entry != ours]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))

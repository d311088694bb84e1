"""Makes multiprocessing use one start method, whatever the workload or TorchRL asks for."""

from types import ModuleType
from typing import Any

from rlmatrix_harness.hooks.imports import after_import


def force(method: str) -> None:
    def patch(context: ModuleType) -> None:
        chosen = context._concrete_contexts[method]
        context._default_context._actual_context = chosen
        # Before multiprocessing binds these to its own names.
        context.BaseContext.get_context = lambda _self, method=None: chosen
        context.DefaultContext.get_context = context.BaseContext.get_context
        context.DefaultContext.set_start_method = _ignore

    after_import("multiprocessing.context", patch)


def _ignore(*_arguments: Any, **_options: Any) -> None:
    pass

"""Calls a function once the workload has imported a module, without importing it early."""

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Hook = Callable[[ModuleType], None]
_waiting: dict[str, list[Hook]] = {}


def after_import(name: str, hook: Hook) -> None:
    if name in sys.modules:
        hook(sys.modules[name])
        return
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _waiting.setdefault(name, []).append(hook)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not _Finder)
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_then_hook(module: ModuleType) -> None:
                execute(module)
                for hook in _waiting.pop(name, []):
                    hook(module)

            spec.loader.exec_module = execute_then_hook  # type: ignore[method-assign]
        return spec

"""Acts when the workload imports a module, without importing it early."""

import contextlib
import importlib.machinery
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Wrapper = Callable[[ModuleType], contextlib.AbstractContextManager[None]]
_waiting: dict[str, list[Wrapper]] = {}


def after_import(name: str, hook: Callable[[ModuleType], None]) -> None:
    """Call `hook` with the module once that is imported, which may be now."""

    @contextlib.contextmanager
    def call_afterwards(module: ModuleType) -> Iterator[None]:
        yield
        hook(module)

    if name in sys.modules:
        hook(sys.modules[name])
    else:
        around_import(name, call_afterwards)


def around_import(name: str, wrapper: Wrapper) -> None:
    """Run the module's code inside the context that `wrapper` makes, when it is first imported."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _waiting.setdefault(name, []).append(wrapper)


def _find_with_other_finders(
    name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    for finder in sys.meta_path:
        if finder is not _Finder and (spec := finder.find_spec(name, path, target)):
            return spec
    return None


class _Finder:
    """Finds a module as Python would, and puts the waiting wrappers around its code."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        spec = _find_with_other_finders(name, path, target)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_wrapped(module: ModuleType) -> None:
                with contextlib.ExitStack() as wrappers:
                    for wrapper in reversed(_waiting.get(name, [])):  # they end in their order
                        wrappers.enter_context(wrapper(module))
                    execute(module)
                    _waiting.pop(name, None)  # not sooner: a failed import may be tried again

            spec.loader.exec_module = execute_wrapped  # type: ignore[method-assign]
        return spec

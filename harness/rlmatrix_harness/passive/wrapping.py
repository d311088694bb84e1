"""Puts a watch on each collector that the program makes."""

import functools
import inspect
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

from rlmatrix_harness import events
from rlmatrix_harness.passive.watch import Watch

# By a case's word for each kind, its class in newer and in older releases.
_CLASSES = {
    "single": ("Collector", "SyncDataCollector"),
    "sync": ("MultiSyncCollector", "MultiSyncDataCollector"),
    "async": ("MultiAsyncCollector", "MultiaSyncDataCollector"),
}
# By method, a case's word for the call.
_CALLS = {
    **{"reset": "reset", "set_seed": "seed", "update_policy_weights_": "update"},
    **{"load_state_dict": "reload", "start": "start", "pause": "pause", "shutdown": "shutdown"},
}
_watches: weakref.WeakKeyDictionary[Any, Watch] = weakref.WeakKeyDictionary()


def wrap_classes(collectors: ModuleType) -> None:
    for kind, names in _CLASSES.items():
        for name in [name for name in names if name in vars(collectors)][:1]:
            cls = vars(collectors)[name]
            cls.__init__ = _making(kind, cls.__init__)
            cls.__iter__ = _iterating(cls.__iter__)
            for method, call in _CALLS.items():
                if hasattr(cls, method):
                    setattr(cls, method, _calling(call, getattr(cls, method)))


def _quietly(work: Callable[..., object], *arguments: object) -> None:
    """An error of ours never fails a trial."""
    try:
        work(*arguments)
    except Exception:
        events.fact(error_of_the_check=traceback.format_exc())


def _making(kind: str, make: Callable[..., None]) -> Callable[..., None]:
    def note(collector: Any, args: Any, kwargs: Any, caller: FrameType) -> None:
        stack = [frame for frame, _ in traceback.walk_stack(caller)]
        if any(frame.f_code.co_name == "_main_async_collector" for frame in stack):
            return  # a worker's own
        users = next(frame for frame in stack if not _is_a_librarys(frame))
        given = inspect.signature(make).bind(collector, *args, **kwargs).arguments
        _watches[collector] = Watch(collector, kind, given | kwargs, users)

    @functools.wraps(make)
    def watched(collector: Any, *args: Any, **kwargs: Any) -> None:
        make(collector, *args, **kwargs)
        _quietly(note, collector, args, kwargs, sys._getframe(1))

    return watched


def _is_a_librarys(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__", "")
    return module.partition(".")[0] in ("torchrl", "rlmatrix_harness")


def _iterating(iterate: Callable[[Any], Any]) -> Callable[[Any], Iterator[Any]]:
    def looked_at(collector: Any, batch: Any) -> Any:
        if watch := _watches.get(collector):
            _quietly(watch.take, collector, batch)
        return batch

    @functools.wraps(iterate)
    def watched(collector: Any) -> Iterator[Any]:
        batches = iterate(collector)
        try:
            while True:  # with no variable, which would keep a batch that the program has dropped
                yield looked_at(collector, next(batches))
        except StopIteration:
            return
        finally:
            batches.close()

    return watched


def _calling(call: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def note(collector: Any, caller: FrameType) -> None:
        if watch := _watches.get(collector):
            watch.note(collector, call, is_the_users=not _is_a_librarys(caller))

    is_finalizing = sys.is_finalizing  # by which time this module's names may be gone

    @functools.wraps(method)
    def watched(collector: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_finalizing():
            _quietly(note, collector, sys._getframe(1))
        return method(collector, *args, **kwargs)

    return watched

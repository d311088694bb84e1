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
    "reset": "reset",
    "set_seed": "seed",
    "update_policy_weights_": "update",
    "load_state_dict": "reload",
    "start": "start",
    "pause": "pause",
    "shutdown": "shutdown",
}
_watches: weakref.WeakKeyDictionary[Any, Watch] = weakref.WeakKeyDictionary()


def wrap_classes(collectors: ModuleType) -> None:
    """Wrap the methods of each kind of collector that `torchrl.collectors` has."""
    namespace = vars(collectors)
    for kind, names in _CLASSES.items():
        for name in names:
            if name in namespace:
                _wrap_class(namespace[name], kind)
                break


def _wrap_class(cls: Any, kind: str) -> None:
    cls.__init__ = _wrap_init(kind, cls.__init__)
    cls.__iter__ = _wrap_iter(cls.__iter__)
    for method, call in _CALLS.items():
        if hasattr(cls, method):
            setattr(cls, method, _wrap_method(call, getattr(cls, method)))


def _call_safely(work: Callable[..., object], *arguments: object) -> None:
    """Call `work` and only report its exception, so that an error of ours never fails a trial."""
    try:
        work(*arguments)
    except Exception:
        events.fact(error_of_the_check=traceback.format_exc())


def _wrap_init(kind: str, init: Callable[..., None]) -> Callable[..., None]:
    def start_watch(collector: Any, args: Any, kwargs: Any, caller: FrameType) -> None:
        stack = [frame for frame, _ in traceback.walk_stack(caller)]
        if any(frame.f_code.co_name == "_main_async_collector" for frame in stack):
            return  # a worker's own
        users_frame = next(frame for frame in stack if not _is_in_a_library(frame))
        given = inspect.signature(init).bind(collector, *args, **kwargs).arguments
        _watches[collector] = Watch(collector, kind, given | kwargs, users_frame)

    @functools.wraps(init)
    def watched(collector: Any, *args: Any, **kwargs: Any) -> None:
        init(collector, *args, **kwargs)
        _call_safely(start_watch, collector, args, kwargs, sys._getframe(1))

    return watched


def _is_in_a_library(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__", "")
    return module.partition(".")[0] in ("torchrl", "rlmatrix_harness")


def _wrap_iter(iterate: Callable[[Any], Any]) -> Callable[[Any], Iterator[Any]]:
    def note_and_return(collector: Any, batch: Any) -> Any:
        if watch := _watches.get(collector):
            _call_safely(watch.note_batch, collector, batch)
        return batch

    @functools.wraps(iterate)
    def watched(collector: Any) -> Iterator[Any]:
        batches = iterate(collector)
        try:
            while True:  # with no variable, which would keep a batch that the program has dropped
                yield note_and_return(collector, next(batches))
        except StopIteration:
            return
        finally:
            batches.close()

    return watched


def _wrap_method(call: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def note(collector: Any, caller: FrameType) -> None:
        if watch := _watches.get(collector):
            watch.note_call(collector, call, is_the_users=not _is_in_a_library(caller))

    is_finalizing = sys.is_finalizing  # by which time this module's names may be gone

    @functools.wraps(method)
    def watched(collector: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_finalizing():
            _call_safely(note, collector, sys._getframe(1))
        return method(collector, *args, **kwargs)

    return watched

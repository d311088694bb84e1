"""Watches the collectors of a user's program, and changes nothing that they do.

It imports nothing before the program has, takes no CUDA context, and draws no random number.
"""

import contextlib
import warnings
from types import ModuleType
from typing import Any

from rlmatrix_harness import events

_REPORTED_WARNINGS = (FutureWarning, DeprecationWarning)


def install() -> None:
    """Watch collectors once they are imported, and report the warnings of coming changes."""
    from rlmatrix_harness.hooks.imports import after_import  # whose package imports this one

    after_import("torchrl.collectors", _watch_collectors)
    show = warnings._showwarnmsg_impl  # type: ignore[attr-defined]

    def reporting_show(warning: Any) -> None:
        if issubclass(warning.category, _REPORTED_WARNINGS):
            first_line = str(warning.message).strip().partition("\n")[0][:200]
            events.emit("warning", text=f"{warning.category.__name__}: {first_line}")
        show(warning)

    warnings._showwarnmsg_impl = reporting_show  # type: ignore[attr-defined]


def _watch_collectors(collectors: ModuleType) -> None:
    with contextlib.suppress(Exception):  # an error of ours never fails a trial
        from rlmatrix_harness.passive.wrapping import wrap_classes

        wrap_classes(collectors)

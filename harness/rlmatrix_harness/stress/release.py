"""What the installed TorchRL has. Importing this imports all that a case will need."""

import ast
import contextlib
import functools
import importlib
import importlib.metadata
import inspect
import re
from typing import Any

import torch
import torchrl.collectors
import torchrl.data
import torchrl.envs

from rlmatrix_harness.scenarios import compat
from rlmatrix_harness.stress import emit, library
from rlmatrix_harness.stress.case import Case, valid, write
from rlmatrix_harness.stress.options import GPUS
from rlmatrix_harness.stress.program import Form

# Which a collector imports only once it runs.
for _name in ("torch._dynamo", "torchrl.modules", "torchrl.weight_update"):
    with contextlib.suppress(ImportError):
        importlib.import_module(_name)

RENAMED = {
    alias: f"{module.__name__}.{thing.__name__}"
    for alias, thing in vars(compat).items()
    for module in (torchrl.collectors, torchrl.data)
    if inspect.isclass(thing) and vars(module).get(thing.__name__) is thing
}
HAS_STOCK_ENV = hasattr(torchrl.envs, "PendulumEnv")
_VERSION = tuple(map(int, re.findall(r"\d+", importlib.metadata.version("torchrl"))[:3]))
_LACKING_CARDS = GPUS[torch.cuda.device_count() :]
_METHOD = re.compile(r"(?:collector|evaluator)\.(\w+)")
_SUBJECTS = re.compile(r"\w*Collector|Evaluator")


def start_shared_memory_manager() -> object:
    """It takes a third of a case's time to start, so a lane's cases inherit one, which lives as
    long as what this returns."""
    return torch.UntypedStorage._new_using_filename_cpu(1)


def supported_part(case: Case) -> tuple[Case, list[str]]:
    """Return as much of the case as this stack has, and the names of the rest."""
    if _is_supported(case):
        return case, []
    kept, lacking = valid({}, ()), []
    for name, value in case.chosen:
        if _is_supported(more := valid({**kept.options, name: value}, ())):
            kept = more
        else:
            lacking.append(name if value is True else f"{name}={value}")
    for call in case.calls:
        if _is_supported(more := valid(kept.options, [*kept.calls, call])):
            kept = more
        else:
            lacking.append(f"the call {call}")
    if kept.subject != case.subject:  # whose calls mean nothing to a collector
        kept = valid(kept.options, ["iterate"])
    return kept, [*dict.fromkeys(lacking)]


def _is_supported(case: Case) -> bool:
    """Whether TorchRL has each name, keyword and method that the case's program uses."""
    program = write(case, Form())
    source = "\n".join([*program.definitions, *program.lines])
    has_a_card_too_few = case.options.get("own_device") in _LACKING_CARDS
    if has_a_card_too_few or any(card in source for card in _LACKING_CARDS):
        return False
    if program.since > _VERSION:
        return False
    nodes = [*ast.walk(ast.parse(emit.watched(case, RENAMED)))]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    used = {name: _of_torchrl(name) for name in names if _is_torchrls(name)}
    if None in used.values():
        return False
    subject = next((thing for name, thing in used.items() if _SUBJECTS.fullmatch(name)), None)
    methods = set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        function = call.func
        if isinstance(function, ast.Name) and function.id in used:
            if not {keyword.arg for keyword in call.keywords} <= _keywords_of(used[function.id]):
                return False
        elif method := _METHOD.fullmatch(ast.unparse(function)):
            methods.add(method[1])
    return all(hasattr(subject, name) for name in methods)


def _is_torchrls(name: str) -> bool:
    module, _ = library.origins().get(name, ("", ""))
    return module.startswith("torchrl") or module == compat.__name__


def _of_torchrl(name: str) -> Any:
    try:
        return getattr(importlib.import_module(library.origins()[name][0]), name, None)
    except ImportError:
        return None


@functools.cache
def _keywords_of(thing: Any) -> set[str | None]:
    functions = [kind.__init__ for kind in thing.__mro__] if inspect.isclass(thing) else [thing]  # type: ignore[misc]
    # The keywords of these are the names of entries.
    entries = {"state", "extra", "inner", "memory"}
    return {*entries, *(name for each in functions for name in inspect.signature(each).parameters)}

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
from rlmatrix_harness.stress.case import Case, valid, word_for, write_program
from rlmatrix_harness.stress.options import GPUS
from rlmatrix_harness.stress.program import Form, Program

# A collector imports these only once it runs.
for _name in ("torch._dynamo", "torchrl.modules", "torchrl.weight_update"):
    with contextlib.suppress(ImportError):
        importlib.import_module(_name)


def _find_renamed() -> dict[str, str]:
    """Return this release's full name for each of TorchRL's classes that `compat` names."""
    full_names = {}
    for alias, value in vars(compat).items():
        for module in (torchrl.collectors, torchrl.data):
            if inspect.isclass(value) and vars(module).get(value.__name__) is value:
                full_names[alias] = f"{module.__name__}.{value.__name__}"
    return full_names


def _find_version() -> tuple[int, ...]:
    numbers = re.findall(r"\d+", importlib.metadata.version("torchrl"))
    return tuple(int(number) for number in numbers[:3])


RENAMED = _find_renamed()
_VERSION = _find_version()
_LACKING_CARDS = GPUS[torch.cuda.device_count() :]
_METHOD_OF_THE_SUBJECT = re.compile(r"(?:collector|evaluator)\.(\w+)")
_CLASS_OF_A_SUBJECT = re.compile(r"\w*Collector|Evaluator")
# Keywords that are the names of entries, and so are in no signature.
_ENTRIES = ("state", "extra", "inner", "memory")


def start_shared_memory_manager() -> object:
    """Start torch's manager of shared memory, which lives as long as what this returns.

    It takes a third of a case's time to start, so a lane's cases inherit one.
    """
    return torch.UntypedStorage._new_using_filename_cpu(1)


def supported_part(case: Case) -> tuple[Case, list[str]]:
    """Return as much of the case as this stack has, and the names of the rest."""
    if _is_supported(case):
        return case, []
    kept = valid({}, ())
    lacking = []
    for name, value in case.chosen:
        larger = valid({**kept.options, name: value}, ())
        if _is_supported(larger):
            kept = larger
        else:
            lacking.append(word_for(name, value))
    for call in case.calls:
        larger = kept.with_call(call)
        if _is_supported(larger):
            kept = larger
        else:
            lacking.append(f"the call {call}")
    if kept.subject != case.subject:  # whose calls mean nothing to a collector
        kept = valid(kept.options, ["iterate"])
    return kept, list(dict.fromkeys(lacking))


def _is_supported(case: Case) -> bool:
    """Whether the host has the case's cards, and TorchRL all that its program uses."""
    program = write_program(case, Form())
    if _needs_a_lacking_card(program) or program.since > _VERSION:
        return False
    nodes = list(ast.walk(ast.parse(emit.watched(case, RENAMED))))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    imported = {name: _import(name) for name in names if _is_torchrls(name)}
    if None in imported.values():
        return False
    return all(_can_call(node, imported) for node in nodes if isinstance(node, ast.Call))


def _needs_a_lacking_card(program: Program) -> bool:
    source = "\n".join([*program.definitions, *program.lines])
    is_named_in_source = any(card in source for card in _LACKING_CARDS)
    return is_named_in_source or program.settings.own_device in _LACKING_CARDS


def _can_call(call: ast.Call, imported: dict[str, Any]) -> bool:
    """Whether TorchRL has the call's keywords, or its method if it is one of the subject's."""
    function = call.func
    if isinstance(function, ast.Name) and function.id in imported:
        given = {keyword.arg for keyword in call.keywords}
        accepted = _keywords_of(imported[function.id])
        if function.id == "Collector" and "backend" in given:  # it passes the rest on
            accepted = accepted | _keywords_of(compat.MultiSyncCollector)
        return given <= accepted
    method = _METHOD_OF_THE_SUBJECT.fullmatch(ast.unparse(function))
    if method:
        return hasattr(_class_of_the_subject(imported), method[1])
    return True


def _class_of_the_subject(imported: dict[str, Any]) -> Any:
    for name, value in imported.items():
        if _CLASS_OF_A_SUBJECT.fullmatch(name):
            return value
    return None


def _is_torchrls(name: str) -> bool:
    origin = library.origins().get(name)
    if origin is None:
        return False
    return origin.module.startswith("torchrl") or origin.module == compat.__name__


def _import(name: str) -> Any:
    """Return what a program means by this name, or None if this release lacks it."""
    try:
        return getattr(importlib.import_module(library.origins()[name].module), name, None)
    except ImportError:
        return None


@functools.cache
def _keywords_of(callee: Any) -> set[str]:
    """Return the keywords of a function, or those of a class and all its bases."""
    functions = [callee]
    if inspect.isclass(callee):
        functions = [base.__init__ for base in callee.__mro__]  # type: ignore[misc]
    keywords = set(_ENTRIES)
    for function in functions:
        keywords.update(inspect.signature(function).parameters)
    return keywords

"""The fixtures as text, so that a program can have just those that it uses."""

import ast
import functools
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlmatrix_harness.stress.program import WIDTH

_FIXTURES = ("envs", "policies", "helpers", "checks", "any_env", "users_env")
_WITH_CHECKS = _FIXTURES[3:]
_COMPAT, _USERS_MODULE = "rlmatrix_harness.scenarios.compat", "users_module"
# What programs use besides the fixtures' own imports, by module.
_IMPORTS = {
    "": "copy faulthandler",
    "functools": "partial",
    "multiprocessing.reduction": "ForkingPickler",
    "rlmatrix_harness.stress": "watch",
    _COMPAT: "Collector MultiSyncCollector MultiAsyncCollector",
    "torchrl.collectors": "AsyncBatchedCollector Evaluator",
    "torchrl.data": "LazyTensorStorage ReplayBuffer",
    "torchrl.envs": "AsyncEnvPool Compose InitTracker ParallelEnv PendulumEnv MultiStepTransform "
    "RewardSum SerialEnv TensorDictPrimer TransformedEnv step_mdp",
    "torchrl.weight_update": "MultiProcessWeightSyncScheme NoWeightSyncScheme "
    "SharedMemWeightSyncScheme",
}
Origin = tuple[str, str]  # a module, or nothing for a plain import, and the name in it


class Check(NamedTuple):
    promise: str  # of TorchRL's documentation
    parameters: list[str]


@functools.cache
def _modules() -> list[tuple[list[str], ast.Module]]:
    paths = (Path(__file__).parent / "fixtures" / f"{name}.py" for name in _FIXTURES)
    return [(text.splitlines(), ast.parse(text)) for text in map(Path.read_text, paths)]


@functools.cache
def definitions() -> dict[str, str]:
    """Return the source of each function and class, in the order in which they must come."""
    return {
        node.name: _without_annotations(lines, node)
        for lines, module in _modules()
        for node in module.body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }


@functools.cache
def checks() -> dict[str, Check]:
    """Return each check. The helpers beside them have no docstring, since they cite no promise."""
    return {
        node.name: Check(promise, [argument.arg for argument in node.args.args])
        for _, module in _modules()[-len(_WITH_CHECKS) :]
        for node in module.body
        if isinstance(node, ast.FunctionDef) and (promise := ast.get_docstring(node))
    }


@functools.cache
def origins() -> dict[str, Origin]:
    """Return where each name comes from that a program may import."""
    found = {name: (module, name) for module, names in _IMPORTS.items() for name in names.split()}
    for node in (node for _, module in _modules() for node in module.body):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name] = getattr(node, "module", ""), alias.name
    return {name: origin for name, origin in found.items() if name not in definitions()}


def _without_annotations(lines: list[str], definition: ast.stmt) -> str:
    """Return its source without annotations, which would need more imports than the code does."""
    kept = dict(list(enumerate(lines, start=1))[definition.lineno - 1 : definition.end_lineno])
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef):
            for number in range(node.lineno + 1, node.body[0].lineno):
                del kept[number]
            kept[node.lineno] = f"{' ' * node.col_offset}def {node.name}({_parameters(node)}):"
        elif isinstance(node, ast.AnnAssign):
            kept[node.lineno] = re.sub(r": .*? = ", " = ", kept[node.lineno], count=1)
    return "\n".join(kept.values())


def _parameters(function: ast.FunctionDef) -> str:
    copy = ast.parse(ast.unparse(function)).body[0]
    assert isinstance(copy, ast.FunctionDef)
    for node in ast.walk(copy.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(copy.args)


@functools.cache
def names_in(source: str) -> frozenset[str]:
    """Return the names that this source reads and does not set."""
    nodes = [*ast.walk(ast.parse(source))]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return frozenset(node.id for node in names) - local


def used_by(*sources: str) -> list[str]:
    """Return the fixtures that these sources use, directly or not."""
    wanted, waiting = set[str](), [*sources]
    while waiting:
        new = (names_in(waiting.pop()) & definitions().keys()) - wanted
        wanted |= new
        waiting += [definitions()[name] for name in new]
    return [source for name, source in definitions().items() if name in wanted]


def imports_for(sources: list[str], renamed: Mapping[str, str]) -> str:
    """Return the imports. `renamed` has this release's full name for what TorchRL has renamed,
    and that of the function which makes a user's env."""
    by_module: dict[str, list[str]] = {}
    for alias in sorted(set().union(*map(names_in, sources)) & origins().keys()):
        module, name = origins()[alias]
        if module in (_COMPAT, _USERS_MODULE):
            module, _, name = renamed.get(alias, f"{module}.{name}").rpartition(".")
        by_module.setdefault(module, []).append(name if name == alias else f"{name} as {alias}")
    standard, others = list[str](), list[str]()
    for module, names in sorted(by_module.items()):
        for line in _import_lines(module, names):
            is_standard = line.split()[1].partition(".")[0] in sys.stdlib_module_names
            (standard if is_standard else others).append(line)
    return "\n\n".join("\n".join(group) for group in (standard, others) if group)


def _import_lines(module: str, names: list[str]) -> list[str]:
    if not module:
        return [f"import {name}" for name in names]
    if len(line := f"from {module} import {', '.join(names)}") <= WIDTH:
        return [line]
    return ["\n".join([f"from {module} import (", *(f"    {name}," for name in names), ")"])]

"""The fixtures as text, so that a program can have just those that it uses."""

import ast
import functools
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlmatrix_harness.stress.program import WIDTH

_FIXTURES_WITH_CHECKS = ("checks", "any_env", "users_env")
_FIXTURES = ("envs", "policies", "helpers", *_FIXTURES_WITH_CHECKS)
_STAND_INS = "stock"
_COMPAT = "rlmatrix_harness.scenarios.compat"
_USERS_MODULE = "users_module"
# What programs use besides the fixtures' own imports, by module.
_IMPORTS = {
    "": "atexit copy faulthandler",
    "functools": "partial",
    "multiprocessing.reduction": "ForkingPickler",
    "rlmatrix_harness.stress": "watch",
    _COMPAT: "Collector MultiSyncCollector MultiAsyncCollector",
    "torchrl.collectors": "AsyncBatchedCollector Evaluator paired_comparison",
    "torchrl.data": "LazyTensorStorage ReplayBuffer",
    "torchrl.envs": "AsyncEnvPool Compose InitTracker ParallelEnv MultiStepTransform "
    "RewardSum SerialEnv StepCounter TensorDictPrimer TransformedEnv step_mdp",
    "torchrl.weight_update": "MultiProcessWeightSyncScheme NoWeightSyncScheme "
    "SharedMemWeightSyncScheme",
}


class Origin(NamedTuple):
    module: str  # empty for a plain `import name`
    name: str


class Check(NamedTuple):
    promise: str  # of TorchRL's documentation
    parameters: list[str]


class _Fixture(NamedTuple):
    lines: list[str]
    statements: list[ast.stmt]  # those at the top level


@functools.cache
def _read_fixture(name: str) -> _Fixture:
    text = (Path(__file__).parent / "fixtures" / f"{name}.py").read_text()
    return _Fixture(text.splitlines(), ast.parse(text).body)


@functools.cache
def _definitions_in(name: str) -> dict[str, str]:
    fixture = _read_fixture(name)
    return {
        node.name: _without_annotations(fixture.lines, node)
        for node in fixture.statements
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }


@functools.cache
def definitions(*, is_stock: bool = False) -> dict[str, str]:
    """Return the source of each function and class, in the order in which they must come.

    For a script with a stock env, stand-ins take the place of those that have one.
    """
    sources: dict[str, str] = {}
    for name in (*_FIXTURES, _STAND_INS) if is_stock else _FIXTURES:
        sources |= _definitions_in(name)
    return sources


@functools.cache
def checks(*, is_stock: bool = False) -> dict[str, Check]:
    """Return each check. The helpers beside them have no docstring, since they cite no promise."""
    by_name = {}
    for name in (*_FIXTURES_WITH_CHECKS, _STAND_INS) if is_stock else _FIXTURES_WITH_CHECKS:
        for node in _read_fixture(name).statements:
            if not isinstance(node, ast.FunctionDef):
                continue
            promise = ast.get_docstring(node)
            if promise:
                by_name[node.name] = Check(promise, [argument.arg for argument in node.args.args])
    return by_name


@functools.cache
def origins() -> dict[str, Origin]:
    """Return where each name comes from that a program may import."""
    by_name = {}
    for module, names in _IMPORTS.items():
        for name in names.split():
            by_name[name] = Origin(module, name)
    for fixture in (*_FIXTURES, _STAND_INS):
        for node in _read_fixture(fixture).statements:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", "")
                for alias in node.names:
                    by_name[alias.asname or alias.name] = Origin(module, alias.name)
    return {name: origin for name, origin in by_name.items() if name not in definitions()}


def _without_annotations(lines: list[str], definition: ast.stmt) -> str:
    """Return its source without annotations, which would need more imports than the code does."""
    its_lines = lines[definition.lineno - 1 : definition.end_lineno]
    by_number = dict(enumerate(its_lines, start=definition.lineno))
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef):
            for number in range(node.lineno + 1, node.body[0].lineno):  # the rest of its heading
                del by_number[number]
            indent = " " * node.col_offset
            by_number[node.lineno] = f"{indent}def {node.name}({_bare_parameters(node)}):"
        elif isinstance(node, ast.AnnAssign):
            by_number[node.lineno] = re.sub(r": .*? = ", " = ", by_number[node.lineno], count=1)
    return "\n".join(by_number.values())


def _bare_parameters(function: ast.FunctionDef) -> str:
    copy = ast.parse(ast.unparse(function)).body[0]
    assert isinstance(copy, ast.FunctionDef)
    for node in ast.walk(copy.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(copy.args).replace("'", '"')


@functools.cache
def names_in(source: str) -> frozenset[str]:
    """Return the names that this source reads and does not set."""
    read = set()
    local = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.arg):
            local.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            local.add(node.id)
        elif isinstance(node, ast.Name):
            read.add(node.id)
    return frozenset(read - local)


def used_by(sources: list[str], *, is_stock: bool) -> list[str]:
    """Return the fixtures that these sources use, directly or not."""
    fixtures = definitions(is_stock=is_stock)
    used: set[str] = set()
    unread = list(sources)
    while unread:
        for name in names_in(unread.pop()):
            if name in fixtures and name not in used:
                used.add(name)
                unread.append(fixtures[name])
    return [source for name, source in fixtures.items() if name in used]


def imports_for(sources: list[str], renamed: Mapping[str, str]) -> str:
    """Return the imports that these sources need, the standard library's first.

    `renamed` has this release's full name for what TorchRL has renamed, and that of the function
    which makes a user's env.
    """
    aliases = {name for source in sources for name in names_in(source) if name in origins()}
    by_module: dict[str, list[str]] = {}
    for alias in sorted(aliases):
        module, name = origins()[alias]
        if module in (_COMPAT, _USERS_MODULE):
            full_name = renamed.get(alias, f"{module}.{name}")
            module, _, name = full_name.rpartition(".")
        by_module.setdefault(module, []).append(name if name == alias else f"{name} as {alias}")
    standard = []
    others = []
    for module, names in sorted(by_module.items()):
        for statement in _import_statements(module, names):
            package = statement.split()[1].partition(".")[0]
            if package in sys.stdlib_module_names:
                standard.append(statement)
            else:
                others.append(statement)
    return "\n\n".join("\n".join(group) for group in (standard, others) if group)


def _import_statements(module: str, names: list[str]) -> list[str]:
    if not module:
        return [f"import {name}" for name in names]
    on_one_line = f"from {module} import {', '.join(names)}"
    if len(on_one_line) <= WIDTH:
        return [on_one_line]
    one_to_a_line = [f"    {name}," for name in names]
    return ["\n".join([f"from {module} import (", *one_to_a_line, ")"])]

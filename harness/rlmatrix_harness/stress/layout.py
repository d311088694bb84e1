"""Joins a program's parts with the fixtures and imports that they use, as ruff would format it."""

import ast
from collections.abc import Mapping

from rlmatrix_harness.stress import library
from rlmatrix_harness.stress.program import INDENT, WIDTH, Program, indented

_CENSUS_IN_WORKERS = """\
os.register_at_fork(after_in_child=open_census)
if __name__ != "__main__":  # a spawned worker
    open_census()"""


def assemble(
    program: Program, main: list[str] | None, entry: list[str], renamed: Mapping[str, str]
) -> str:
    """Return the whole text: imports, fixtures, its own definitions, main() and the entry.

    `main` and `entry` are the lines of main(), if it has one, and of `if __name__ == "__main__"`.
    """
    own = list(program.definitions)
    if main is not None:
        own.append("\n".join(["def main():", *indented(main)]))
    if any("census" in library.names_in(source) for source in own):
        own.append(_CENSUS_IN_WORKERS)
    own.append("\n".join(['if __name__ == "__main__":', *indented(entry)]))
    own = [_format(source) for source in own]
    users = [_without_rebinding(source) for source in own]
    sources = [*library.used_by(users, is_stock=program.form.is_stock), *own]
    return "\n\n\n".join([library.imports_for(sources, renamed), *sources]) + "\n"


def _without_rebinding(source: str) -> str:
    """Return only the right side of `kill = watch.noting(kill)`, and any other source whole.

    The name would count as set by the program, and its fixture would be left out.
    """
    if "watch.noting" in source:
        return source.partition(" = ")[2]
    return source


def _format(source: str) -> str:
    return "\n".join(_break_if_long(line) for line in source.splitlines())


def _break_if_long(line: str) -> str:
    """Return the line, with its last call or list broken as ruff would if it is too long."""
    code = line.strip()
    if len(line) <= WIDTH or code.endswith(":"):
        return line
    value = getattr(ast.parse(code).body[0], "value", None)
    if isinstance(value, ast.Call):
        items: list[ast.expr | ast.keyword] = [*value.args, *value.keywords]
    elif isinstance(value, ast.List):
        items = list(value.elts)
    else:
        return line
    indent = line[: len(line) - len(line.lstrip())]
    opening = indent + code[: items[0].col_offset]
    closing = indent + code[-1]
    texts = [code[item.col_offset : item.end_col_offset] for item in items]
    on_one_line = indent + INDENT + ", ".join(texts)
    if isinstance(value, ast.Call) and len(on_one_line) <= WIDTH:
        return "\n".join([opening, on_one_line, closing])
    one_to_a_line = [f"{indent}{INDENT}{text}," for text in texts]
    return "\n".join([opening, *one_to_a_line, closing])

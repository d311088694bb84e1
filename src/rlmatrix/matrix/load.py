"""From a file to a checked matrix, or to an error with the file, the line and the cause."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rlmatrix.matrix import yaml_tree
from rlmatrix.matrix.axes import packages_named_in
from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.model import Matrix, Mirrors, ScenarioEntry
from rlmatrix.model.errors import BadInput
from rlmatrix.system import files

DEFAULT_MATRIX = Path("matrix.yaml")
_MAX_PROBLEMS = 5
_PLAINER = {
    "missing": "this key is required",
    "model_type": "expected keys and values, such as {key: value}",
    "dict_type": "expected keys and values, such as {key: value}",
    "string_type": "expected a single value",
    "too_short": "needs at least one entry",
}


@dataclass(frozen=True)
class MatrixFile:
    """A checked matrix, with the YAML tree that knows the line of each of its keys."""

    path: Path
    matrix: Matrix
    tree: Any

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    @property
    def mirrors(self) -> Mirrors:
        """The mirrors. Variables win, so that an address with a password stays out of the file."""
        given = {
            name: os.environ.get(f"RLMATRIX_MIRROR_{name.upper()}") or url
            for name, url in self.matrix.mirrors
        }
        try:
            return Mirrors.model_validate(given)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0]).upper()
            raise BadInput(f"RLMATRIX_MIRROR_{name} is not an http or https URL") from None

    def problem(self, cause: str, *location: str | int) -> BadInput:
        """Return an error that gives the file, and the line of the keys in `location`."""
        return BadInput(_located(self.path, self.tree, location, cause))


NO_MATRIX = MatrixFile(DEFAULT_MATRIX, Matrix.model_validate({"axes": {"torch": "2.7.1"}}), None)


def load_if_there(path: Path) -> MatrixFile:
    """Load the matrix, or return a stand-in if the default file is absent.

    This is for commands that build no stack from the matrix, and so can do without one.
    """
    if path == DEFAULT_MATRIX and not path.exists():
        return NO_MATRIX
    return load(path)


def write_starter(path: Path) -> None:
    if path.exists():
        raise BadInput(f"{path} exists already, and is left as it is")
    files.write_atomically(path, Path(__file__).with_name("starter.yaml").read_text())


def load(path: Path) -> MatrixFile:
    """Read and check a matrix. Raises BadInput, with the line and the cause of each problem."""
    tree = _read_tree(path)
    try:
        matrix = Matrix.model_validate(tree, context=packages_named_in(tree))
    except ValidationError as error:
        raise _explain(error, path, tree) from None
    source = MatrixFile(path, matrix, tree)
    for name, entry in matrix.scenarios.items():
        if entry.is_builtin:
            _check_settings(source, name, entry)
    return source


def _read_tree(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(yaml_tree.MAX_BYTES + 1)
    except FileNotFoundError:
        raise BadInput(f"{path}: no such file. `rlmatrix init` writes a starter matrix.") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    try:
        return yaml_tree.parse(data)
    except yaml_tree.YamlProblem as problem:
        raise BadInput(f"{path}:{problem.line}: {problem.cause}") from None


def _check_settings(source: MatrixFile, name: str, entry: ScenarioEntry) -> None:
    """Check each value under a built-in scenario's `with`, those of a list one at a time."""
    within = ("scenarios", name, "with")
    for key, given in entry.settings.items():
        if given == []:
            raise source.problem(_PLAINER["too_short"], *within, key)
        values = given if isinstance(given, list) else [given]
        for value in values:
            try:
                BUILTINS[entry.use or name].settings({key: value})
            except ValidationError as error:
                raise _explain(error, source.path, source.tree, within) from None


def _explain(
    error: ValidationError, path: Path, tree: Any, within: tuple[str, ...] = ()
) -> BadInput:
    """Return an error with a line for each of the first problems. `within` leads to their keys."""
    lines = []
    for detail in error.errors(include_url=False, include_input=False)[:_MAX_PROBLEMS]:
        below = detail.get("ctx", {}).get("where", ())  # from `section.problem`
        cause = _PLAINER.get(detail["type"], detail["msg"].removeprefix("Value error, "))
        lines.append(_located(path, tree, (*within, *detail["loc"], *below), cause))
    return BadInput("\n".join(lines))


def _located(path: Path, tree: Any, location: tuple[str | int, ...], cause: str) -> str:
    """Return the cause, after the file, the line and the keys that lead to it."""
    line = yaml_tree.line_of(tree, location)
    keys = ".".join(step[:64] for step in location if isinstance(step, str) and step != "[key]")
    if keys:
        return f"{path}:{line}: {keys}: {cause}"
    return f"{path}:{line}: {cause}"

"""Which files travel with a workload, and what its words are where they arrive."""

import glob
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import ScenarioEntry
from rlmatrix.matrix.values import as_list
from rlmatrix.model.stack import CORE_PACKAGES
from rlmatrix.plan import modules, projects
from rlmatrix.system import files

_MOST_BYTES = 2**30
_CONFIGURATIONS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini")
_READ_BY_PYTEST = (*_CONFIGURATIONS, "setup.cfg", "conftest.py")
# Options of pytest.
_WITHOUT_A_VALUE = ("--", "-x", "-s", "-q", "-qq", "-v", "-vv", "-l", "--exitfirst", "--verbose")
_WITH_A_PATH_TO_READ = ("-c", "--config-file", "--rootdir", "--confcutdir")
_WITH_NO_PATH_TO_READ = ("-k", "-m", "-p", "--basetemp")
# For a command's words, joined with NULs.
_RUNS_A_PYTHON_SCRIPT = re.compile(r"python3?\0[^-/][^\0]*\.py(\0|$)")
_PYTHONPATH = re.compile(r"(?m)^pythonpath\s*=(.*(?:\n[ \t].*)*)")


class Problem(Exception):
    """A workload's files cannot be packed. `where` leads to the key at fault in its entry."""

    def __init__(self, cause: str, *where: str | int) -> None:
        super().__init__(cause)
        self.where = where


@dataclass
class WorkFiles:
    """The files of a trial's working folder, and the workload's words as they are there."""

    files: dict[str, Path] = field(default_factory=dict)  # by their names in the working folder
    modules: dict[str, str] = field(default_factory=dict)  # those that only an import asks for
    words: list[str] = field(default_factory=list)


class _Word(NamedTuple):
    """A word of a command, with the file or folder that it names."""

    text: str
    path: Path | None = None


def of_entry(entry: ScenarioEntry, folder: Path, source: MatrixFile) -> WorkFiles:
    """Return the files and words of an entry of the matrix, whose paths start from `folder`."""
    folder = Path(os.path.abspath(folder))
    programs = []
    if entry.script:
        script = _existing(entry.script, folder, "script")
        if not script.is_file():
            raise Problem(f"no such file: {entry.script}", "script")
        programs.append(script)
    listed = [_existing(text, folder, "files", index) for index, text in enumerate(entry.files)]
    if entry.pytest:
        words = _pytest_words(entry.pytest, folder)
    else:
        words = _command_words(entry.command, folder)
    try:
        if entry.pytest:
            programs = list(_files_for_tests(_paths_of(words) or [folder], folder, source))
            imported = _imported_by_tests(programs, folder)
        else:
            programs += _paths_of(words)
            listed += _files_in_values(entry.command, folder)
            module_names = [*_run_as_module(entry.command), *_modules_of_users_envs(entry)]
            imported = _imported_by(programs) | modules.imported_from(folder, names=module_names)
        base = _base_of(programs + listed, folder)
        packed = _pack(programs + listed, imported, base)
    except OSError as error:
        raise Problem(f"{error.filename}: {error.strerror}", "files") from None
    packed.words = [_word_in_the_trial(word, folder, base) for word in words]
    return packed


def of_script(script: Path, arguments: list[str]) -> WorkFiles:
    """Return the files of a script on the command line.

    It lies at the top of the working folder, as do the files that its arguments name.
    """
    script = script.absolute()
    here = Path.cwd()
    packed = _pack([script], _imported_by([script]), script.parent)
    in_arguments = _paths_of(_command_words(arguments, here)) + _files_in_values(arguments, here)
    for name, path in _pack(in_arguments, {}, here).files.items():
        packed.files.setdefault(name, path)
    return packed


def _word_in_the_trial(word: _Word, folder: Path, base: Path) -> str:
    """Return the word with its path starting from `base`, which becomes the working folder."""
    typed, colons, test = word.text.partition("::")
    has_moved = base != folder or os.path.isabs(typed) or not os.path.exists(base / typed)
    if word.path and has_moved:
        return f"{os.path.relpath(word.path, base)}{colons}{test}"
    return word.text


def _paths_of(words: list[_Word]) -> list[Path]:
    return [word.path for word in words if word.path]


def _existing(text: str, folder: Path, *where: str | int) -> Path:
    """Return the absolute path of a file or folder, which must be there."""
    path = os.path.abspath(folder / os.path.expanduser(text))
    if not os.path.exists(path):
        raise Problem(f"no such file: {text}", *where)
    return Path(path)


def _command_words(command: list[str], folder: Path) -> list[_Word]:
    """Return a command's words, each with the file below this folder that it names."""
    words = []
    for text in command:
        path = Path(os.path.abspath(folder / text))
        is_below = not os.path.isabs(text) and path.is_relative_to(folder)
        words.append(_Word(text, path if is_below and os.path.isfile(path) else None))
    if _RUNS_A_PYTHON_SCRIPT.match("\0".join(command)):
        words[1] = _Word(command[1], _existing(command[1], folder, "command"))
    return words


def _files_in_values(command: list[str], folder: Path) -> list[Path]:
    """Return the files that are the values of options, as in --config=a.yaml."""
    values = [word.partition("=")[2] for word in command]
    return _paths_of(_command_words(values, folder))


def _pytest_words(arguments: list[str], folder: Path) -> list[_Word]:
    """Return pytest's words, each with the path that it names. A glob gives one for each match."""
    words = []
    for previous, text in itertools.pairwise(["", *arguments]):
        typed = os.path.expanduser(text.partition("::")[0])
        path = Path(os.path.abspath(folder / typed))
        # After an option, a word may be either its value or a test.
        may_be_a_value = (
            previous.startswith("-") and "=" not in previous and previous not in _WITHOUT_A_VALUE
        )
        if text.startswith("-") or not text or previous in _WITH_NO_PATH_TO_READ:
            words.append(_Word(text))
        elif os.path.exists(path):
            looks_like_tests = os.path.isdir(path) or typed.endswith(".py")
            is_read = not may_be_a_value or looks_like_tests or previous in _WITH_A_PATH_TO_READ
            words.append(_Word(text, path if is_read else None))
        elif may_be_a_value or "--pyargs" in arguments:
            words.append(_Word(text))
        else:
            matches = sorted(glob.glob(typed, root_dir=folder, recursive=True))
            if not matches:
                raise Problem(f"no such file or folder of tests: {typed}", "pytest")
            words += [_Word(text, Path(os.path.abspath(folder / match))) for match in matches]
    return words


def _files_for_tests(tests: list[Path], folder: Path, source: MatrixFile) -> Iterator[Path]:
    """Yield the tests with their helpers and data, and what pytest reads on its way to them."""
    for path in tests:
        top = _top_of_tests(path, folder)
        if folder.is_relative_to(top):  # the whole project
            for name in projects.files_in(top, source):
                if name.split("/")[0] not in CORE_PACKAGES:
                    yield top / name
        else:
            yield top
            yield from _read_by_pytest_above(top, folder)


def _top_of_tests(path: Path, folder: Path) -> Path:
    """Return what travels for a test's path: its folder, or the outermost package around that.

    A file that lies in `folder` itself travels alone.
    """
    top = path if path.is_dir() or path.parent == folder else path.parent
    while (top.parent / "__init__.py").is_file() and not folder.is_relative_to(top.parent):
        top = top.parent
    return top


def _read_by_pytest_above(tests: Path, folder: Path) -> Iterator[Path]:
    """Yield the configurations and each conftest.py, from the tests up to their project's root."""
    root = folder if tests.is_relative_to(folder) else _configured_root(tests)
    for parent in tests.parents:
        if parent.is_relative_to(root):
            for name in _READ_BY_PYTEST:
                if (parent / name).is_file():
                    yield parent / name


def _configured_root(tests: Path) -> Path:
    """Return the nearest folder above the tests with a configuration, or else the tests' path."""
    for parent in tests.parents:
        if any((parent / name).is_file() for name in _CONFIGURATIONS):
            return parent
    return tests


def _python_files(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in files.files_under(path) if file.suffix == ".py"]


def _imported_by(paths: list[Path]) -> dict[Path, str]:
    """Return the files that programs import from beside them, each with its module.

    The first path counts as a program whatever its suffix.
    """
    imported: dict[Path, str] = {}
    for program in paths[:1] + _python_files(paths[1:]):
        imported.update(modules.imported_from(program.parent, [program]))
    return imported


def _imported_by_tests(paths: list[Path], folder: Path) -> dict[Path, str]:
    """Return the files that tests import from each folder that pytest puts on Python's path."""
    programs = _python_files(paths)
    roots = {folder}
    roots.update(program.parent for program in programs if program.name == "conftest.py")
    for path in paths:
        if path.name in _READ_BY_PYTEST and path.suffix != ".py":
            roots.update(_pythonpath_of(path))
    imported: dict[Path, str] = {}
    for root in sorted(roots):
        imported.update(modules.imported_from(root, programs))
    return imported


def _pythonpath_of(configuration: Path) -> Iterator[Path]:
    """Yield the folders that a configuration of pytest lists under `pythonpath`."""
    for value in _PYTHONPATH.findall(configuration.read_text(errors="replace")):
        for name in re.findall(r"[\w./-]+", value):
            root = configuration.parent / name
            if root.is_dir():
                yield Path(os.path.abspath(root))


def _run_as_module(command: list[str]) -> list[str]:
    """Return the top-level name of each module that follows -m."""
    pairs = itertools.pairwise(command)
    return [module.partition(".")[0] for option, module in pairs if option == "-m"]


def _modules_of_users_envs(entry: ScenarioEntry) -> list[str]:
    """Return the module of each env that `stress` is given."""
    return [str(name).partition(":")[0] for name in as_list(entry.settings.get("env", []))]


def _base_of(paths: list[Path], folder: Path) -> Path:
    """Return the folder that becomes the working folder.

    The files keep their places relative to the matrix, or else to each other.
    """
    if all(path.is_relative_to(folder) for path in paths):
        return folder
    return Path(os.path.commonpath([path.parent for path in paths]))


def _pack(asked: list[Path], imported: dict[Path, str], base: Path) -> WorkFiles:
    """Name each file from `base`: first those that were asked for, then the imported ones."""
    packed = WorkFiles()
    total_bytes = 0
    imported_below_base = [path for path in imported if path.is_relative_to(base)]
    for roots, is_imported in ((asked, False), (imported_below_base, True)):
        for root in roots:
            for path in files.files_under(root):
                name = str(path.relative_to(base))
                if name in packed.files:
                    continue
                packed.files[name] = path
                if is_imported:
                    packed.modules[name] = imported[path]
                total_bytes += path.stat().st_size
                if total_bytes > _MOST_BYTES:
                    cause = "these files pass the limit of 1 GiB, and every trial gets a copy"
                    raise Problem(cause, "files")
    return packed

"""Which files travel with a workload, and what its words are where they arrive."""

import glob
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rlmatrix.matrix.load import MatrixFile
from rlmatrix.matrix.model import ScenarioEntry
from rlmatrix.matrix.values import as_list
from rlmatrix.model.stack import CORE_PACKAGES
from rlmatrix.plan import modules, projects
from rlmatrix.system import files

_MOST_BYTES = 2**30
_CONFIGURATIONS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini")
_READ_BY_PYTEST = (*_CONFIGURATIONS, "setup.cfg", "conftest.py")
_WITHOUT_A_VALUE = ("--", "-x", "-s", "-q", "-qq", "-v", "-vv", "-l", "--exitfirst", "--verbose")
_WITH_A_PATH_TO_READ = ("-c", "--config-file", "--rootdir", "--confcutdir")
_PYTHONPATH = re.compile(r"(?m)^pythonpath\s*=(.*(?:\n[ \t].*)*)")


class Problem(Exception):
    def __init__(self, cause: str, *where: str | int) -> None:
        super().__init__(cause)
        self.where = where


@dataclass
class WorkFiles:
    files: dict[str, Path] = field(default_factory=dict)  # by their names in the working folder
    modules: dict[str, str] = field(default_factory=dict)  # those that only an import asks for
    words: list[str] = field(default_factory=list)


def of_entry(entry: ScenarioEntry, folder: Path, source: MatrixFile) -> WorkFiles:
    """`folder` is where its paths start from."""
    folder = Path(os.path.abspath(folder))
    script = [_existing(entry.script, folder, "script")] if entry.script else []
    if script and not script[0].is_file():
        raise Problem(f"no such file: {entry.script}", "script")
    listed = [_existing(text, folder, "files", index) for index, text in enumerate(entry.files)]
    named = [*_in_suite(entry.pytest, folder)] if entry.pytest else _in(entry.command, folder)
    paths = [path for _, path in named if path]
    try:
        if entry.pytest:
            own = [*_for_tests(paths or [folder], folder, source)]
            found = _imported_by_tests(own, folder)
        else:
            own = [*script, *paths]
            listed += _given_as_values(entry.command, folder)
            asked = [*_run_as_module(entry.command), *_of_a_users_env(entry)]
            found = _imported_by(own) | modules.beside(folder, (), asked)
        base = _base_of([*own, *listed], folder)
        packed = _packed([*own, *listed], found, base)
    except OSError as error:
        raise Problem(f"{error.filename}: {error.strerror}", "files") from None
    for word, path in named:
        typed, colons, within = word.partition("::")
        has_moved = base != folder or os.path.isabs(typed) or not os.path.exists(base / typed)
        there = os.path.relpath(path, base) if path and has_moved else typed
        packed.words.append(f"{there}{colons}{within}")
    return packed


def _of_a_users_env(entry: ScenarioEntry) -> list[str]:
    """Return the module of each env that `stress` is given."""
    return [str(name).partition(":")[0] for name in as_list(entry.settings.get("env", []))]


def of_script(script: Path, arguments: list[str]) -> WorkFiles:
    """On the command line. It lies at the top, as do the files that its arguments name."""
    script, here = script.absolute(), Path.cwd()
    packed = _packed([script], _imported_by([script]), script.parent)
    paths = [path for _, path in _in(arguments, here) if path]
    named = _packed([*paths, *_given_as_values(arguments, here)], {}, here)
    packed.files |= {k: v for k, v in named.files.items() if k not in packed.files}
    return packed


def _existing(text: str, folder: Path, *where: str | int) -> Path:
    if not os.path.exists(path := os.path.abspath(folder / os.path.expanduser(text))):
        raise Problem(f"no such file: {text}", *where)
    return Path(path)


def _in(words: list[str], folder: Path) -> list[tuple[str, Path | None]]:
    """A command's words, each with the file below this folder that it names."""

    def file(word: str) -> Path | None:
        path = Path(os.path.abspath(folder / word))
        is_below = not os.path.isabs(word) and path.is_relative_to(folder)
        return path if is_below and os.path.isfile(path) else None

    named = [(word, file(word)) for word in words]
    if re.match(r"python3?\0[^-/][^\0]*\.py(\0|$)", "\0".join(words)):  # which must be there
        named[1] = words[1], _existing(words[1], folder, "command")
    return named


def _given_as_values(words: list[str], folder: Path) -> list[Path]:
    """As in --config=a.yaml."""
    return [path for _, path in _in([e.partition("=")[2] for e in words], folder) if path]


def _in_suite(words: list[str], folder: Path) -> Iterator[tuple[str, Path | None]]:
    """pytest's words, each with the path that it names. After an option, a word may be either."""
    for before, word in zip(["", *words], words, strict=False):
        typed = os.path.expanduser(word.partition("::")[0])
        is_sure = not before.startswith("-") or "=" in before or before in _WITHOUT_A_VALUE
        path = Path(os.path.abspath(folder / typed))
        is_test = os.path.isdir(path) or typed.endswith(".py")
        if word.startswith("-") or not word or before in ("-k", "-m", "-p", "--basetemp"):
            yield word, None
        elif os.path.exists(path):
            yield word, path if is_sure or is_test or before in _WITH_A_PATH_TO_READ else None
        elif not is_sure or "--pyargs" in words:
            yield word, None
        elif matches := sorted(glob.glob(typed, root_dir=folder, recursive=True)):
            yield from ((word, Path(os.path.abspath(folder / each))) for each in matches)
        else:
            raise Problem(f"no such file or folder of tests: {typed}", "pytest")


def _for_tests(paths: list[Path], folder: Path, source: MatrixFile) -> Iterator[Path]:
    """With their helpers and data, and what pytest reads on the way down to them."""
    for path in paths:
        top = path if path.is_dir() or path.parent == folder else path.parent
        while (top.parent / "__init__.py").is_file() and not folder.is_relative_to(top.parent):
            top = top.parent
        if folder.is_relative_to(top):
            names = projects.files_in(top, source)
            yield from (top / each for each in names if each.split("/")[0] not in CORE_PACKAGES)
            continue
        yield top
        configured = (e for e in top.parents if any((e / n).is_file() for n in _CONFIGURATIONS))
        highest = folder if top.is_relative_to(folder) else next(configured, top)
        above = (each for each in top.parents if each.is_relative_to(highest))
        yield from filter(Path.is_file, (up / name for up in above for name in _READ_BY_PYTEST))


def _programs(paths: list[Path]) -> list[Path]:
    return [each for path in paths for each in files.files_under(path) if each.suffix == ".py"]


def _imported_by(paths: list[Path]) -> dict[Path, str]:
    programs = paths[:1] + _programs(paths[1:])
    return {k: v for each in programs for k, v in modules.beside(each.parent, [each]).items()}


def _imported_by_tests(paths: list[Path], folder: Path) -> dict[Path, str]:
    """From each folder that pytest puts on Python's path."""
    programs = _programs(paths)
    roots = {folder, *(each.parent for each in programs if each.name == "conftest.py")}
    for each in (each for each in paths if each.name in _READ_BY_PYTEST and each.suffix != ".py"):
        for listed in _PYTHONPATH.findall(each.read_text(errors="replace")):
            named = (each.parent / name for name in re.findall(r"[\w./-]+", listed))
            roots |= {Path(os.path.abspath(root)) for root in named if root.is_dir()}
    return {k: v for root in sorted(roots) for k, v in modules.beside(root, programs).items()}


def _run_as_module(words: list[str]) -> list[str]:
    return [b.partition(".")[0] for a, b in itertools.pairwise(words) if a == "-m"]


def _base_of(paths: list[Path], folder: Path) -> Path:
    """The files keep their places relative to the matrix, or else to each other."""
    if all(path.is_relative_to(folder) for path in paths):
        return folder
    return Path(os.path.commonpath([path.parent for path in paths]))


def _packed(asked: list[Path], found: dict[Path, str], base: Path) -> WorkFiles:
    packed, total = WorkFiles(), 0
    imported = (each for each in found if each.is_relative_to(base))
    for roots, is_asked in ((asked, True), (imported, False)):
        for path in (each for root in roots for each in files.files_under(root)):
            if (name := str(path.relative_to(base))) not in packed.files:
                packed.files[name] = path
                packed.modules |= {} if is_asked else {name: found[path]}
                total += path.stat().st_size
            if total > _MOST_BYTES:
                cause = "these files pass the limit of 1 GiB, and every trial gets a copy"
                raise Problem(cause, "files")
    return packed

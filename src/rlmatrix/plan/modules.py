"""The modules that lie beside a program, and that it would import under plain `python`."""

import re
from collections.abc import Iterable
from pathlib import Path

from rlmatrix.model.stack import CORE_PACKAGES
from rlmatrix.system import files

# Not by parsing, since the stack's Python may be newer than ours.
_IMPORTED = re.compile(rb"\b(?:import|from)[ \t]+([\w., \t]+)")
_QUOTED = re.compile(rb"""["'](\w+)[\w.:]*["']""")  # as importlib and hydra take them


def imported_from(
    folder: Path, programs: Iterable[Path] = (), names: Iterable[str] = ()
) -> dict[Path, str]:
    """Return the files of the folder that these programs or module names lead to, by imports.

    Each file is given with the module that it belongs to. None takes the place of the stack's own.
    """
    module_of: dict[Path, str] = {}
    unread = list(programs)
    candidates = {path.name.partition(".")[0] for path in folder.iterdir()} - set(CORE_PACKAGES)

    def add(name: str, *, is_imported: bool) -> None:
        if name not in candidates:
            return
        paths = _files_of(folder / name, is_imported=is_imported)
        if paths:
            candidates.remove(name)
            module_of.update(dict.fromkeys(paths, name))
            unread.extend(path for path in paths if path.suffix == ".py")

    for name in names:
        add(name, is_imported=True)
    while unread:
        code = unread.pop().read_bytes()
        imported = _imported_names(code)
        quoted = {word.decode() for word in _QUOTED.findall(code)}
        for name in imported | quoted:
            add(name, is_imported=name in imported)
    return dict(sorted(module_of.items()))


def _imported_names(code: bytes) -> set[str]:
    """Return the first word of each item that follows `import` or `from`."""
    names = set()
    for items in _IMPORTED.findall(code):
        for item in items.split(b","):
            if word := re.search(rb"\w+", item):
                names.add(word[0].decode())
    return names


def _files_of(module: Path, *, is_imported: bool) -> list[Path]:
    """Return a module's files. A folder without __init__.py counts only if it is imported."""
    if (module / "__init__.py").is_file():
        return list(files.files_under(module))
    possible = [module.with_suffix(".py"), *module.parent.glob(f"{module.name}.*so")]
    single_files = [path for path in possible if path.is_file()]
    if single_files:
        return single_files
    if is_imported and module.is_dir():
        return [path for path in files.files_under(module) if path.suffix == ".py"]
    return []

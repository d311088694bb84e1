"""A scenario's `requires`, with its files read and its paths checked."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from rlmatrix.matrix import requirements
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.system.paths import source_folder

_MOST_BYTES = 1_000_000
_MOST_FILES = 50
_IGNORED = re.compile(r"(?:^|\s)#.*|\s--hash[= ]\w+:\w+")  # the lock has hashes of its own


def expanded(source: MatrixFile, scenario: str, typed: list[str]) -> tuple[str, ...]:
    """Return a scenario's requirements, each once, with those of each `-r FILE` in its place."""
    lines: list[str] = []
    files_read: set[Path] = set()
    for index, text in enumerate(typed):
        try:
            lines += _expand(text, source.folder, source.folder, files_read)
        except ValueError as error:
            raise source.problem(str(error), "scenarios", scenario, "requires", index) from None
    return tuple(dict.fromkeys(lines))


def _expand(text: str, base: Path, beside: Path, files_read: set[Path]) -> list[str]:
    """Return the requirement itself, or those of the file that it names.

    As with pip, only a file of requirements is looked for `beside` the one that names it. Other
    paths start from `base`.
    """
    if text.startswith(requirements.FILE):
        return _read_file(text.removeprefix(requirements.FILE), base, beside, files_read)
    direct = requirements.direct(text)
    if direct and not direct.is_remote:
        _require_a_project_or_wheel(direct, base)
    return [text]


def _require_a_project_or_wheel(direct: requirements.Direct, base: Path) -> None:
    path = source_folder(direct.place, base)
    if not path.exists():
        raise ValueError(f"no such file or folder: {direct.place}")
    is_project = any((path / name).is_file() for name in ("pyproject.toml", "setup.py"))
    if is_project or (direct.is_wheel and path.is_file()):
        return
    if path.suffix in (".txt", ".in"):
        hint = f"write `-r {direct.place}`"
    else:
        hint = "it has no pyproject.toml or setup.py"
    raise ValueError(f"{direct.place} is no project and no wheel; {hint}")


def _read_file(name: str, base: Path, beside: Path, files_read: set[Path]) -> list[str]:
    """Return the requirements of a file, or none if it has been read already."""
    path = source_folder(name, beside).resolve()
    if not path.is_file():
        raise ValueError(f"no such file: {name}")
    if path in files_read:
        return []
    files_read.add(path)
    if path.stat().st_size > _MOST_BYTES or len(files_read) > _MOST_FILES:
        raise ValueError(f"{name} passes the limit of 1 MB, or of {_MOST_FILES} files")
    lines = []
    for number, text in _numbered_requirements(path.read_bytes()):
        try:
            lines += _expand(requirements.checked(text), base, path.parent, files_read)
        except ValueError as error:
            raise ValueError(f"{name}:{number}: {error}") from None
    return lines


def _numbered_requirements(data: bytes) -> Iterator[tuple[int, str]]:
    """Yield the number of each requirement's last line, and its text without comments or hashes."""
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()
    lines.append("")  # in case the last line is continued
    continued = ""
    for number, line in enumerate(lines, start=1):
        if line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            continued += line.rstrip()[:-1]
            continue
        text = _IGNORED.sub("", (continued + line).expandtabs()).strip()
        continued = ""
        if text:
            yield number, text

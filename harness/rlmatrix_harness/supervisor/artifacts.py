"""Packs the files that a scenario wants back."""

import contextlib
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from rlmatrix_harness.supervisor.passed import Masker

NAME = "artifacts.zip"
_MOST_FILES = 1000
_BYTES_FOR_AN_ENTRY = 100
_MOST_NOTES = 10


def pack(folder: Path, patterns: list[str], room: int, masker: Masker) -> list[str]:
    """Put the matching files in an archive of `room` bytes. Return notes on what is not in it.

    The smallest go first, so that one checkpoint cannot crowd out the logs.
    """
    work = (folder / "work").resolve()
    sizes, notes = _find_files(work, patterns)
    left_out = sorted(sizes, key=lambda name: sizes[name])
    used = 0
    with zipfile.ZipFile(folder / NAME, "w", strict_timestamps=False) as archive:
        for name in left_out[:_MOST_FILES]:
            used += sizes[name] + _BYTES_FOR_AN_ENTRY
            if used > room:
                break
            with contextlib.suppress(OSError):
                if not _add(archive, work, name, masker):
                    notes.append(f"artifacts: {name} is left out, as it holds a passed variable")
                left_out.remove(name)
    if left_out:
        names = left_out[-1]
        if len(left_out) > 1:
            names += f" and {len(left_out) - 1} more"
        limit = f"{room // 2**20} MiB and {_MOST_FILES} files"
        notes.append(f"artifacts: {names} left out, as unreadable or past {limit}")
    return notes[:_MOST_NOTES]


def _find_files(work: Path, patterns: list[str]) -> tuple[dict[str, int], list[str]]:
    """Return the size of each matching file by its path in `work`, and notes on what is wrong."""
    sizes = {}
    notes = []
    for pattern in patterns:
        paths = list(_files_matching(work, pattern))
        if not paths:
            notes.append(f"artifacts: nothing matches {pattern}")
        for path in paths:
            name = str(path.relative_to(work))
            if path.resolve().is_relative_to(work):
                sizes[name] = path.stat().st_size
            else:
                notes.append(f"artifacts: {name} leads out of the trial's folder")
    return sizes, notes


def _add(archive: zipfile.ZipFile, work: Path, name: str, masker: Masker) -> bool:
    """Add a file with passed values masked. Return False if it is binary and holds one."""
    content = (work / name).read_bytes()
    masked = masker.mask_bytes(content)
    if masked != content and b"\0" in content:
        return False
    masked_name = masker.mask_bytes(os.fsencode(name)).decode(errors="replace")
    archive.writestr(masked_name, masked)
    return True


def _files_matching(work: Path, pattern: str) -> Iterator[Path]:
    """Yield the files that match or are in a folder that does, and what leads out of `work`."""
    literal = work / pattern
    matches = [literal] if literal.exists() else work.glob(pattern)
    for match in matches:
        is_inside = match.resolve().is_relative_to(work)
        if match.is_dir() and is_inside:
            yield from _files_under(match)
        elif match.is_file() or not is_inside:
            yield match


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        for name in names:
            path = Path(parent, name)
            if path.is_file():
                yield path

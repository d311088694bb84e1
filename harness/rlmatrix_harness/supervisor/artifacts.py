"""Packs the files that a scenario wants back."""

import contextlib
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from rlmatrix_harness.supervisor.passed import Hider

NAME = "artifacts.zip"
_MOST_FILES, _BYTES_FOR_AN_ENTRY = 1000, 100


def pack(folder: Path, patterns: list[str], room: int, hider: Hider) -> list[str]:
    """The smallest first, so that one checkpoint cannot crowd out the logs. Returns notes."""
    work, notes, sizes = (folder / "work").resolve(), [], dict[Path, int]()
    for pattern in patterns:
        if not (found := [*_files(work, pattern)]):
            notes.append(f"artifacts: nothing matches {pattern}")
        for path in found:
            if path.resolve().is_relative_to(work):
                sizes[path] = path.stat().st_size
            else:
                notes.append(f"artifacts: {path.relative_to(work)} leads out of the trial's folder")
    left_out = [str(each.relative_to(work)) for each in sorted(sizes, key=sizes.__getitem__)]
    limit = f"{room // 2**20} MiB and {_MOST_FILES} files"
    with zipfile.ZipFile(folder / NAME, "w", strict_timestamps=False) as archive:
        for name in left_out[:_MOST_FILES]:
            if (room := room - sizes[work / name] - _BYTES_FOR_AN_ENTRY) < 0:
                break
            with contextlib.suppress(OSError):
                if not _add(archive, work, name, hider):
                    notes.append(f"artifacts: {name} is left out, as it holds a passed variable")
                left_out.remove(name)
    if left_out:
        more = f" and {len(left_out) - 1} more" * (len(left_out) > 1)
        notes.append(f"artifacts: {left_out[-1]}{more} left out, as unreadable or past {limit}")
    return notes[:10]


def _add(archive: zipfile.ZipFile, work: Path, name: str, hider: Hider) -> bool:
    """Add a file with passed values masked. Return False if it is binary and holds one."""
    content = (work / name).read_bytes()
    masked = hider.in_bytes(content)
    if masked != content and b"\0" in content:
        return False
    archive.writestr(hider.in_bytes(os.fsencode(name)).decode(errors="replace"), masked)
    return True


def _files(work: Path, pattern: str) -> Iterator[Path]:
    for match in [work / pattern] if (work / pattern).exists() else work.glob(pattern):
        is_inside = match.resolve().is_relative_to(work)
        if match.is_dir() and is_inside:
            walked = (Path(up, name) for up, _, names in os.walk(match) for name in names)
            yield from filter(Path.is_file, walked)
        elif match.is_file() or not is_inside:
            yield match

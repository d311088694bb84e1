"""Wheels that no index has. The cache keeps each under its hash."""

import base64
import email
import hashlib
import io
import re
import sys
import uuid
import zipfile
from pathlib import Path
from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from rlmatrix.lock import uv
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock, Pin
from rlmatrix.system import files, paths

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


class Member(NamedTuple):
    """A file in a wheel."""

    content: bytes
    mode: int


Members = dict[str, Member]  # by their paths in the wheel


def keep(name: str, data: bytes) -> Path:
    """Put a wheel into the cache, and return its path there."""
    try:
        parse_wheel_filename(name)
        zipfile.ZipFile(io.BytesIO(data))
    except (ValueError, zipfile.BadZipFile) as error:
        raise Unavailable(f"{name} is not a wheel: {error}", "broken") from None
    path = uv.wheel_folder(hashlib.sha256(data).hexdigest()) / name
    if not path.exists():
        partial = path.with_name(f"{uuid.uuid4().hex}.part")
        partial.write_bytes(data)
        partial.replace(path)
    return path


def pin_of(wheel: Path) -> Pin:
    """Return the pin of a wheel that is in the cache."""
    name, version, *_ = parse_wheel_filename(wheel.name)
    sha256 = wheel.parent.name
    return Pin(name, str(version), (sha256,), wheel.stat().st_size)


def of_pin(pin: Pin) -> Path:
    """Return the wheel that the cache has for this pin."""
    return next(uv.wheel_folder(pin.hashes[0]).glob("*.whl"))


def needs_of(wheel: Path) -> list[str]:
    """Return all that the resolver reads of a wheel, but its version."""
    with zipfile.ZipFile(wheel) as archive:
        texts = [archive.read(name) for name in archive.namelist() if _METADATA.fullmatch(name)]
    metadata = email.message_from_bytes(b"".join(texts))
    fields = ("Name", "Requires-Python", "Requires-Dist")
    return sorted(str(value) for field in fields for value in metadata.get_all(field, ()))


def members_of(wheel: Path) -> Members:
    """Return a wheel's files but for RECORD, which `pack` writes anew."""
    with zipfile.ZipFile(wheel) as archive:
        return {
            entry.filename: Member(archive.read(entry), entry.external_attr >> 16)
            for entry in archive.infolist()
            if not entry.is_dir() and not entry.filename.endswith(".dist-info/RECORD")
        }


def pack(template: Path, members: Members, revision: str | None = None) -> Path:
    """Put a wheel of these files into the cache, and return its path there.

    It is named like `template`, with `revision` as the local part of its version. The same files
    give the same hash, so that building again makes no trial stale.
    """
    name, version, tags = template.name.split("-", 2)
    if revision:
        version = f"{version.partition('+')[0]}+{revision}"
    dist_info = f"{name}-{version}.dist-info"
    record = []
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for old_path, (content, mode) in sorted(members.items()):
            path = re.sub(r"^[^/]+(?=\.(dist-info|data)/)", f"{name}-{version}", old_path)
            if path == f"{dist_info}/METADATA":
                version_line = f"Version: {version}".encode()
                content = re.sub(rb"(?m)^Version: .*", version_line, content, count=1)
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if mode & 0o111 else 0o100644) << 16
            archive.writestr(entry, content)
            record.append(_record_line(path, content))
        record.append(f"{dist_info}/RECORD,,\n")
        archive.writestr(zipfile.ZipInfo(f"{dist_info}/RECORD"), "".join(record))
    return keep(f"{name}-{version}-{tags}", data.getvalue())


def _record_line(path: str, content: bytes) -> str:
    sha256 = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f'"{path}",sha256={sha256},{len(content)}\n'


def carried_files(lock: Lock) -> dict[str, Path]:
    """Return the files of the packages that travel with each trial, by name in site-packages."""
    carried = {}
    for pin in lock.carried:
        folder = _unpack(pin, lock.stack.python)
        for path in files.files_under(folder):
            carried[str(path.relative_to(folder))] = path
    return carried


def _unpack(pin: Pin, python_version: str) -> Path:
    """Return a folder of the cache in which this package alone is installed."""

    def fill(folder: Path) -> None:
        option = f"--python-version={python_version}"
        uv.install_to(folder / "files", [pin], Path(sys.executable), None, option)

    return files.make_once(paths.cache("sources") / f"files-{pin.hashes[0][:16]}", fill) / "files"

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

from packaging.utils import parse_wheel_filename

from rlmatrix.lock import uv
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.lock import Lock, Pin
from rlmatrix.system import files, paths

Members = dict[str, tuple[bytes, int]]  # each file's content and permissions


def keep(name: str, data: bytes) -> Path:
    try:
        parse_wheel_filename(name)
        zipfile.ZipFile(io.BytesIO(data))
    except (ValueError, zipfile.BadZipFile) as error:
        raise Unavailable(f"{name} is not a wheel: {error}", "broken") from None
    path = uv.built_wheels(hashlib.sha256(data).hexdigest()) / name
    if not path.exists():
        (partial := path.with_name(f"{uuid.uuid4().hex}.part")).write_bytes(data)
        partial.replace(path)
    return path


def pin_of(wheel: Path) -> Pin:
    name, version, *_ = parse_wheel_filename(wheel.name)
    return Pin(name, str(version), (wheel.parent.name,), wheel.stat().st_size)


def of_pin(pin: Pin) -> Path:
    return next(uv.built_wheels(pin.hashes[0]).glob("*.whl"))


def needs_of(wheel: Path) -> list[str]:
    """All that the resolver reads of it, but its version."""
    with zipfile.ZipFile(wheel) as archive:
        names = (n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
        metadata = email.message_from_bytes(b"".join(map(archive.read, names)))
    keys = ("Name", "Requires-Python", "Requires-Dist")
    return sorted(str(each) for key in keys for each in metadata.get_all(key, ()))


def members_of(wheel: Path) -> Members:
    with zipfile.ZipFile(wheel) as archive:
        return {
            each.filename: (archive.read(each), each.external_attr >> 16)
            for each in archive.infolist()
            if not each.is_dir() and not each.filename.endswith(".dist-info/RECORD")
        }


def packed(like: Path, members: Members, revision: str | None = None) -> Path:
    """The same files give the same hash, so that building again makes no trial stale."""
    name, old, tags = like.name.split("-", 2)
    version = f"{old.partition('+')[0]}+{revision}" if revision else old
    info, record, data = f"{name}-{version}.dist-info", [], io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, (content, mode) in sorted(members.items()):
            path = re.sub(r"^[^/]+(?=\.(dist-info|data)/)", f"{name}-{version}", path)
            if path == f"{info}/METADATA":
                said = f"Version: {version}".encode()
                content = re.sub(rb"(?m)^Version: .*", said, content, count=1)
            member = zipfile.ZipInfo(path)
            member.external_attr = (0o100755 if mode & 0o111 else 0o100644) << 16
            archive.writestr(member, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record.append(f'"{path}",sha256={digest},{len(content)}\n')
        archive.writestr(zipfile.ZipInfo(f"{info}/RECORD"), "".join(record) + f"{info}/RECORD,,\n")
    return keep(f"{name}-{version}-{tags}", data.getvalue())


def carried_files(lock: Lock) -> dict[str, Path]:
    """By their names in a folder of packages."""
    found: dict[str, Path] = {}
    for pin in lock.carried:

        def fill(folder: Path, pin: Pin = pin) -> None:
            version = f"--python-version={lock.stack.python}"
            uv.install_to(folder / "files", [pin], Path(sys.executable), None, version)

        home = (
            files.make_once(paths.cache("sources") / f"files-{pin.hashes[0][:16]}", fill) / "files"
        )
        found |= {str(each.relative_to(home)): each for each in files.files_under(home)}
    return found

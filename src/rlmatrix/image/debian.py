"""A minimal Debian root made from its packages, where no image registry answers or a pin asks.

Packages are unpacked and not configured, so this needs neither root nor dpkg. pysequoia and
python-debian are imported late, since `--engine current` runs without them.
"""

import io
import lzma
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.system import progress
from rlmatrix.system.downloads import fetch

if TYPE_CHECKING:
    from debian.deb822 import Packages

PREFIX = "debian-packages:"
# Debian 12's release and archive keys, from its debian-archive-keyring. They expire in 2031.
KEYS = Path(__file__).with_name("debian-12-keys.asc")
_SUITE = "bookworm"
# What wheels take for granted, ldconfig for NVIDIA's runtime, and enough for a shell.
_WANTED = "base-files libc-bin libstdc++6 zlib1g bash dash coreutils findutils grep sed".split()
_ONLY_FOR_INSTALLING = {"dpkg", "awk"}
_LEFT_OUT = re.compile(r"usr/share/(locale|man|info)/|usr/share/doc/.*/(?!copyright$)[^/]+$")
_WRITTEN_BY_SCRIPTS = {
    "etc/passwd": b"root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": b"root:x:0:\n",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
    # Before 1.18, NVIDIA's CDI hook lists the driver's libraries here only if this file exists.
    "etc/ld.so.cache": b"",
}


def bootstrap(mirror: str, destination: Path) -> str:
    """Write the root as a tar, and return a name for exactly the packages that it has."""
    progress.say("making the base from Debian's packages")
    mirror = mirror.rstrip("/")
    packages = _with_dependencies(read_index(mirror))
    with ThreadPoolExecutor(8) as pool, tarfile.open(destination, "w") as root:
        for deb in pool.map(lambda package: download(mirror, package), packages):
            _unpack(deb, root)
        for name, content in _WRITTEN_BY_SCRIPTS.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            root.addfile(info, io.BytesIO(content))
    return PREFIX + digest([package["SHA256"] for package in packages])


def download(mirror: str, package: "Packages") -> bytes:
    """Return a package's .deb file, checked against the index's checksum."""
    what = f"Debian's {package['Package']}"
    return fetch(f"{mirror}/{package['Filename']}", what, package["SHA256"])


def signed_part(release: bytes) -> str:
    """Return the text of an InRelease file that Debian's signature covers.

    That text has the index's checksum, and the index has each package's.
    """
    import pysequoia

    keys = pysequoia.Cert.split_file(str(KEYS))
    try:
        return (pysequoia.verify(release, lambda _wanted: keys).bytes or b"").decode()
    except RuntimeError:
        raise Unavailable("the Debian mirror's InRelease file is not signed by Debian") from None


def read_index(mirror: str, component: str = "main", suite: str = _SUITE) -> dict[str, str]:
    """Return the text of each package's stanza, by the package's name.

    Parsing all of some 60,000 takes long, so that is left to `described_by` for the few in use.
    """
    path = f"{component}/binary-amd64/Packages.xz"
    release = signed_part(fetch(f"{mirror}/dists/{suite}/InRelease", "Debian's InRelease file"))
    sha256 = _checksum_of(path, release)
    index = fetch(f"{mirror}/dists/{suite}/{path}", "Debian's package list", sha256)
    stanzas = {}
    for stanza in lzma.decompress(index).decode().split("\n\n"):
        first_line, _, _ = stanza.partition("\n")
        stanzas[first_line.removeprefix("Package: ")] = stanza
    return stanzas


def _checksum_of(path: str, release: str) -> str:
    from debian.deb822 import Release

    for entry in Release(release).get("SHA256", ()):
        if entry["name"] == path:
            return str(entry["sha256"])
    raise Unavailable(f"the Debian mirror's InRelease file does not list {path}")


def described_by(stanza: str) -> "Packages":
    """Parse one package's stanza."""
    from debian.deb822 import Packages

    return Packages(stanza)


def _with_dependencies(stanzas: dict[str, str]) -> list["Packages"]:
    """Return the wanted packages and all that they depend on, in the order of their names."""
    chosen = {}
    pending = list(_WANTED)
    while pending:
        name = pending.pop()
        if name in chosen or name in _ONLY_FOR_INSTALLING:
            continue
        chosen[name] = described_by(stanzas[name])
        pending += _dependencies_of(chosen[name])
    return [chosen[name] for name in sorted(chosen)]


def _dependencies_of(package: "Packages") -> list[str]:
    """Return the names that a package depends on, taking the first of any alternatives."""
    from debian.deb822 import PkgRelation

    names = []
    for field in ("Pre-Depends", "Depends"):
        if field in package:
            for alternatives in PkgRelation.parse_relations(package[field]):
                names.append(alternatives[0]["name"])
    return names


def _unpack(deb: bytes, root: tarfile.TarFile) -> None:
    """Add a package's files to the root, but for those that it has or does not want."""
    from debian.arfile import ArFile

    # Not DebFile, whose members' names cannot be hashed.
    parts = ArFile(fileobj=io.BytesIO(deb)).getmembers()
    (data_tar,) = [part for part in parts if part.name.startswith("data.tar")]
    present = {".", *root.getnames()}
    with tarfile.open(fileobj=io.BytesIO(data_tar.read())) as data:
        for member in data:
            member.name = member.name.removeprefix("./")
            if member.name not in present and not _LEFT_OUT.match(member.name):
                root.addfile(member, data.extractfile(member) if member.isfile() else None)

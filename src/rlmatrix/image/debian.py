"""A minimal Debian root made from its packages, for hosts that reach no image registry.

Packages are unpacked and not configured, so this needs neither root nor dpkg.
"""

import io
import lzma
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rlmatrix.downloads import fetch
from rlmatrix.errors import Unavailable

_SUITE, _INDEX = "bookworm", "main/binary-amd64/Packages.xz"
# What wheels take for granted, ldconfig for NVIDIA's runtime, and enough for a shell.
_WANTED = "base-files libc-bin libstdc++6 zlib1g bash dash coreutils findutils grep sed".split()
_ONLY_FOR_INSTALLING = {"dpkg", "awk"}
_LEFT_OUT = re.compile(r"usr/share/(locale|man|info)/|usr/share/doc/.*/(?!copyright$)[^/]+$")
_WRITTEN_BY_SCRIPTS = {
    "etc/passwd": b"root:x:0:0:root:/root:/bin/bash\n",
    "etc/group": b"root:x:0:\n",
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
}
Package = dict[str, str]


def bootstrap(mirror: str, destination: Path) -> None:
    mirror = mirror.rstrip("/")

    def download(package: Package) -> bytes:
        what = f"Debian's {package['Package']}"
        return fetch(f"{mirror}/{package['Filename']}", what, package["SHA256"])

    with ThreadPoolExecutor(8) as pool, tarfile.open(destination, "w") as root:
        for deb in pool.map(download, _with_dependencies(_read_index(mirror))):
            _unpack(deb, root)
        for name, content in _WRITTEN_BY_SCRIPTS.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            root.addfile(info, io.BytesIO(content))


def _read_index(mirror: str) -> dict[str, str]:
    release = fetch(f"{mirror}/dists/{_SUITE}/Release", "Debian's Release file").decode()
    if not (listed := re.search(rf"^ ([0-9a-f]{{64}}) +\d+ {_INDEX}$", release, re.MULTILINE)):
        raise Unavailable(f"the Debian mirror's Release file does not list {_INDEX}")
    index = fetch(f"{mirror}/dists/{_SUITE}/{_INDEX}", "Debian's package list", listed[1])
    stanzas = lzma.decompress(index).decode().split("\n\n")
    return {stanza.partition("\n")[0].removeprefix("Package: "): stanza for stanza in stanzas}


def _with_dependencies(stanzas: dict[str, str]) -> list[Package]:
    chosen: dict[str, Package] = {}
    wanted = list(_WANTED)
    for name in wanted:
        if name not in chosen and name not in _ONLY_FOR_INSTALLING:
            chosen[name] = package = dict(re.findall(r"^(\S+): (.*)", stanzas[name], re.MULTILINE))
            needs = f"{package.get('Pre-Depends', '')},{package.get('Depends', '')}"
            wanted += re.findall(r"(?:^|,)\s*([a-z0-9+.-]+)", needs)  # the first of alternatives
    return [chosen[name] for name in sorted(chosen)]


def _unpack(deb: bytes, root: tarfile.TarFile) -> None:
    position = 8  # a .deb is an ar archive: a signature, then 60-byte headers and their files
    while not deb.startswith(b"data.tar", position):
        size = int(deb[position + 48 : position + 58])
        position += 60 + size + size % 2
    present = {".", *root.getnames()}
    with tarfile.open(fileobj=io.BytesIO(deb[position + 60 :])) as data:
        for member in data:
            member.name = member.name.removeprefix("./")
            if member.name not in present and not _LEFT_OUT.match(member.name):
                root.addfile(member, data.extractfile(member) if member.isfile() else None)

"""Usage: conda.py CACHE SPECIFIER [FOLDER PREFIX]. Prints Python's build, and installs it there.

A program of its own, since rattler can crash at exit.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler
from rattler import Client, Config, Gateway, GenericVirtualPackage, PackageName, Version

# What the wheels ask for too, whatever this host has.
_TARGET = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


async def _main(cache: Path, specifier: str, folder: str = "", prefix_in_image: str = "") -> None:
    client = Client.from_config(Config.from_toml('tls-root-certs = "system"'))
    records = await rattler.solve(
        [os.environ["RLMATRIX_MIRROR_CONDA"]],
        [f"python {specifier}"],
        gateway=Gateway(cache / "index", client=client),
        platforms=["linux-64", "noarch"],
        virtual_packages=[
            GenericVirtualPackage(PackageName(name), Version(number), rattler.BuildString("0"))
            for name, number in _TARGET.items()
        ],
    )
    (python,) = [record for record in records if record.name.normalized == "python"]
    print(f"{python.version}-{python.build}", flush=True)
    if not folder:
        return
    await rattler.install(
        records,
        folder,
        cache_dir=cache / "packages",
        show_progress=False,
        client=client,
        alternative_target_prefix=prefix_in_image,
    )
    shutil.rmtree(Path(folder, "conda-meta"))  # it names the mirror


if __name__ == "__main__":
    try:
        asyncio.run(_main(Path(sys.argv[1]), *sys.argv[2:]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)

"""CPython from conda-forge, which has every version and runs on the host and in an image alike."""

import re
import sys
from pathlib import Path

from rlmatrix.model.errors import BadInput
from rlmatrix.system import files, index_settings, logs, paths, tools

PREFIX = "/opt/python"


def newest_build(version: str, channel: str) -> str:
    """Return the newest build of a version, such as 3.11.9-hb806964_0_cpython for 3.11."""
    minor = int(version.split(".")[1])
    kind = "*_cpython" if minor < 13 else f"*_cp3{minor}"  # not PyPy, and not free-threaded
    with logs.step(f"locking Python {version}"):
        return _run_conda(f"find Python {version} on conda-forge", channel, f"{version}.* {kind}")


def interpreter(build: str, channel: str) -> Path:
    """Return the path of this build's `python`, which is fetched into the cache once."""
    if not re.fullmatch(r"3\.[\w.]+-\w+", build):
        raise BadInput(f"foundation.json among the locks has {build!r}, which is no Python build")

    def fill(folder: Path) -> None:
        with logs.step(f"fetching Python {build}"):
            purpose = f"fetch Python {build} from conda-forge"
            specifier = "==" + build.replace("-", " ")
            _run_conda(purpose, channel, specifier, folder / "prefix", PREFIX)

    return files.make_once(paths.cache("python") / build, fill) / "prefix/bin/python"


def _run_conda(purpose: str, channel: str, *arguments: str | Path) -> str:
    command = (sys.executable, "-m", "rlmatrix.lock.conda", str(paths.cache("conda")))
    env = {**index_settings.environment(), "RLMATRIX_MIRROR_CONDA": channel}
    return tools.run(purpose, *command, *arguments, env=env).strip()

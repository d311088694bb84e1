"""CPython from conda-forge, which has every version and runs on the host and in an image alike."""

import sys
from pathlib import Path

from rlmatrix import files, index_settings, paths, progress, tools

PREFIX = "/opt/python"


def interpreter(version: str, channel: str) -> Path:
    def fill(folder: Path) -> None:
        with progress.activity(f"fetching Python {version}"):
            tools.run(
                f"fetch Python {version} from conda-forge",
                *(sys.executable, "-m", "rlmatrix.lock.conda_install"),
                *(version, folder / "prefix", PREFIX, paths.cache("conda")),
                env={**index_settings.environment(), "RLMATRIX_MIRROR_CONDA": channel},
            )

    return files.make_once(paths.cache("python") / version, fill) / "prefix/bin/python"

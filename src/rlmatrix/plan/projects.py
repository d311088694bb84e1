"""The files of a project's folder: what git would track, less what rlmatrix itself writes."""

import re
import tempfile
from pathlib import Path

from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.errors import Unavailable
from rlmatrix.system import files, git

_UNTRACKED = ("__pycache__", ".*/", "/build", "/dist", "*.egg-info")
_OF_A_TRIAL = re.compile(r"(^|/)(trials|evidence|runs)/(\d{8}T\d{6}|skip|excuse|asked|selection)-")


def files_in(folder: Path, source: MatrixFile) -> list[str]:
    listed = {each.rstrip("/") for each in _listed(folder) if each}
    environments = [each.removesuffix("pyvenv.cfg") for each in listed if "/pyvenv.cfg" in each]
    ours = [source.folder / each for each in (source.path.name, source.matrix.locks, "results")]
    # git names a submodule, but not its files.
    paths = (path for name in sorted(listed) for path in files.files_under(folder / name))
    names = (
        str(path.relative_to(folder))
        for path in paths
        if path.is_file() and not any(map(path.is_relative_to, ours))
    )
    return [n for n in names if not n.startswith((*environments,)) and not _OF_A_TRIAL.search(n)]


def _listed(folder: Path) -> list[str]:
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    arguments, purpose = (*listing, *(f"--exclude={e}" for e in _UNTRACKED)), "list the project"
    try:
        if names := git.run(folder, purpose, *arguments):
            return names.split("\0")
    except Unavailable:
        pass
    with tempfile.TemporaryDirectory() as empty:  # it is in no repository, or one ignores it
        git.run(Path(empty), purpose, "init", "--quiet", "--bare")
        return git.run(folder, purpose, "--git-dir", empty, "--work-tree=.", *arguments).split("\0")

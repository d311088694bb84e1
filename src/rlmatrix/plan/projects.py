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
    """Return the names of a project's files, without its virtual environments and our own."""
    listed = {name.rstrip("/") for name in _listed_by_git(folder) if name}
    environments = tuple(
        name.removesuffix("pyvenv.cfg") for name in listed if "/pyvenv.cfg" in name
    )
    ours = [source.folder / name for name in (source.path.name, source.matrix.locks, "results")]
    names = []
    for entry in sorted(listed):
        for path in files.files_under(folder / entry):  # git names a submodule, but not its files
            if not path.is_file() or any(path.is_relative_to(our_path) for our_path in ours):
                continue
            name = str(path.relative_to(folder))
            if not name.startswith(environments) and not _OF_A_TRIAL.search(name):
                names.append(name)
    return names


def _listed_by_git(folder: Path) -> list[str]:
    """Return what git tracks in the folder or would track, even where it is no repository."""
    purpose = "list the project"
    arguments = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    arguments += [f"--exclude={pattern}" for pattern in _UNTRACKED]
    try:
        if names := git.run(folder, purpose, *arguments):
            return names.split("\0")
    except Unavailable:
        pass
    with tempfile.TemporaryDirectory() as empty:  # it is in no repository, or one ignores it
        git.run(Path(empty), purpose, "init", "--quiet", "--bare")
        return git.run(folder, purpose, "--git-dir", empty, "--work-tree=.", *arguments).split("\0")

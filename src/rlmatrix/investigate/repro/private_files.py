"""Finds the files that stay on this machine: what git ignores, and links out of the project."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rlmatrix.system import git, paths

IGNORED = "git ignores it"
LINKS_OUT = "it is a link out of the project"


def private_among(named: Mapping[str, Path], projects: Sequence[Path]) -> dict[str, str]:
    """Return why each of these files is private, by its name. Others are left out."""
    projects = [project.resolve() for project in projects]
    reasons: dict[str, str] = {}
    # The names to ask git about: by repository, and then by the path in that.
    to_check: dict[Path, dict[str, list[str]]] = {}
    for name, path in named.items():
        base = base_of(name, path).resolve()
        entry = _up_to_the_first_link(base, name)
        target = path.resolve()
        is_linked = entry != target
        if is_linked and not any(target.is_relative_to(project) for project in projects):
            reasons[name] = LINKS_OUT
        elif not target.is_relative_to(paths.cache()):  # which has only what git tracks
            for location in {entry, target}:
                for root, relative_path in _as_git_sees(location, [*projects, base]):
                    names_by_path = to_check.setdefault(root, {})
                    names_by_path.setdefault(relative_path, []).append(name)
    for root, names_by_path in to_check.items():
        for relative_path in git.ignored_among(root, names_by_path):
            for name in names_by_path[relative_path]:
                reasons[name] = IGNORED
    return reasons


def base_of(name: str, path: Path) -> Path:
    """Return the folder in which the file has this name."""
    return path.absolute().parents[len(Path(name).parts) - 1]


def _up_to_the_first_link(base: Path, name: str) -> Path:
    """Return the file's path, or that of the link through which it is reached."""
    path = base
    for part in Path(name).parts:
        path /= part
        if path.is_symlink():
            break
    return path


def _as_git_sees(path: Path, folders: Sequence[Path]) -> list[tuple[Path, str]]:
    """Return each repository that could ignore this path, with what it has to be asked about."""
    top = next(folder for folder in folders if path.is_relative_to(folder))
    repositories = []
    for root in path.parents:
        if (root / ".git").exists():
            repositories.append((root, str(path.relative_to(root))))
            if top.is_relative_to(root):
                return repositories
            path = root  # the project may ignore the whole of a repository inside it
    if path != top:  # a folder that is in no repository can still have a .gitignore
        repositories.append((top, str(path.relative_to(top))))
    return repositories

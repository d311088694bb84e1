"""Finds the files that stay on this machine: what git ignores, and links out of the project."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rlmatrix.system import git, paths

IGNORED, LINKS_OUT = "git ignores it", "it is a link out of the project"


def private_among(named: Mapping[str, Path], projects: Sequence[Path]) -> dict[str, str]:
    """Return why each of these files is private, by its name. Others are left out."""
    projects = [project.resolve() for project in projects]
    reasons: dict[str, str] = {}
    questions: dict[Path, dict[str, list[str]]] = {}  # by repository, and by the path in that
    for name, path in named.items():
        base = base_of(name, path).resolve()
        entry, target = _up_to_the_first_link(base, name), path.resolve()
        if entry != target and not any(map(target.is_relative_to, projects)):
            reasons[name] = LINKS_OUT
        elif not target.is_relative_to(paths.cache()):  # which has only what git tracks
            for place in {entry, target}:
                for root, inside in _as_git_sees(place, [*projects, base]):
                    questions.setdefault(root, {}).setdefault(inside, []).append(name)
    for root, names_by_path in questions.items():
        for inside in git.ignored_among(root, names_by_path):
            reasons |= dict.fromkeys(names_by_path[inside], IGNORED)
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
    seen = []
    for root in path.parents:
        if (root / ".git").exists():
            seen.append((root, str(path.relative_to(root))))
            if top.is_relative_to(root):
                return seen
            path = root  # the project may ignore the whole of a repository inside it
    return [*seen, (top, str(path.relative_to(top)))] if path != top else seen

"""The source of a package that is given as a path or a git URL."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from rlmatrix.model.errors import Unavailable
from rlmatrix.system import files, git, paths


@dataclass(frozen=True)
class Checkout:
    folder: Path
    names: list[str]  # what git tracks or would track
    # For the version: the commit, and a digest of the files where they differ from it.
    revision: str

    def digest_of(self, names: list[str]) -> str:
        return files.digest_of_files((name, self.folder / name) for name in names)

    def copy_to(self, destination: Path) -> None:
        """Building writes into the source, and the user's checkout must stay as it is."""
        for name in self.names:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.folder / name, destination / name)


def check_out(source: str, base: Path) -> Checkout:
    if not source.startswith("git+"):
        return _describe(paths.source_folder(source, base))
    url, ref = git.url_and_ref(source)
    return at_commit(repository := git.Repository(url), repository.commit(ref))


def source_at(source: str, base: Path, commit: str) -> str:
    """Return a source that names this commit of the same repository."""
    if source.startswith("git+"):
        return f"git+{git.url_and_ref(source)[0]}@{commit}"
    return f"git+file://{paths.source_folder(source, base).absolute()}@{commit}"


def at_commit(repository: git.Repository, commit: str, subdirectory: str = "") -> Checkout:
    if not (folder := repository.tree(commit) / subdirectory).is_dir():
        raise Unavailable(f"commit {commit[:9]} has no folder {subdirectory}")
    names = [str(each.relative_to(folder)) for each in files.files_under(folder)]
    return Checkout(folder, names, f"g{commit[:9]}")


def of_release(repo: str, base: Path, version: str) -> Path:
    repository = git.Repository(repo if "://" in repo else paths.source_folder(repo, base))
    return repository.tree(repository.commit(f"refs/tags/v{version}"))


def _describe(folder: Path) -> Checkout:
    def ask(*arguments: str) -> str:
        return git.run(folder, "read the git checkout", *arguments)

    listed = ask("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = sorted(name for name in set(listed.split("\0")) if (folder / name).is_file())
    revision = "g" + ask("rev-parse", "HEAD")[:9]
    if ask("--no-optional-locks", "status", "--porcelain", "."):
        revision += ".edited" + files.digest_of_files((name, folder / name) for name in names)[:6]
    return Checkout(folder, names, revision)

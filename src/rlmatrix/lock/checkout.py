"""The source of a package that is given as a path or a git URL."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from rlmatrix.model.errors import Unavailable
from rlmatrix.system import files, git, paths


@dataclass(frozen=True)
class Checkout:
    """A project's files in a folder of this machine."""

    folder: Path
    names: list[str]  # what git tracks or would track
    # For the version: the commit, and a digest of the files where they differ from it.
    revision: str

    def digest_of(self, names: list[str]) -> str:
        return files.digest_of_files((name, self.folder / name) for name in names)

    def copy_to(self, destination: Path) -> None:
        """Copy the files, since a build writes into its source and must not change the user's."""
        for name in self.names:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.folder / name, destination / name)


def check_out(source: str, base: Path) -> Checkout:
    """Return the files of a `git+` URL, or of a path from `base`."""
    if not source.startswith("git+"):
        return _read_working_tree(paths.source_folder(source, base))
    url, ref = git.url_and_ref(source)
    repository = git.Repository(url)
    return at_commit(repository, repository.commit(ref))


def source_at(source: str, base: Path, commit: str) -> str:
    """Return a source that names this commit of the same repository."""
    if source.startswith("git+"):
        url, _ = git.url_and_ref(source)
        return f"git+{url}@{commit}"
    return f"git+file://{paths.source_folder(source, base).absolute()}@{commit}"


def at_commit(repository: git.Repository, commit: str, subdirectory: str = "") -> Checkout:
    """Return the files that a commit has in `subdirectory`."""
    folder = repository.tree(commit) / subdirectory
    if not folder.is_dir():
        raise Unavailable(f"commit {commit[:9]} has no folder {subdirectory}")
    names = [str(path.relative_to(folder)) for path in files.files_under(folder)]
    return Checkout(folder, names, f"g{commit[:9]}")


def of_release(repo: str, base: Path, version: str) -> Path:
    """Return a folder with the files of a release's tag. `repo` is a URL or a path from `base`."""
    repository = git.Repository(repo if "://" in repo else paths.source_folder(repo, base))
    return repository.tree(repository.commit(f"refs/tags/v{version}"))


def _read_working_tree(folder: Path) -> Checkout:
    def run_git(*arguments: str) -> str:
        return git.run(folder, "read the git checkout", *arguments)

    listing = run_git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = sorted(name for name in set(listing.split("\0")) if (folder / name).is_file())
    revision = "g" + run_git("rev-parse", "HEAD")[:9]
    changes = run_git("--no-optional-locks", "status", "--porcelain", ".")
    if changes:
        revision += ".edited" + files.digest_of_files((name, folder / name) for name in names)[:6]
    return Checkout(folder, names, revision)

"""The source of a torchrl or tensordict that is given as a path or a git URL."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.system import files, paths, tools


@dataclass(frozen=True)
class Checkout:
    folder: Path
    names: list[str]  # what git tracks or would track
    # For the version: the commit, and a digest of the files where they differ from it.
    revision: str

    def copy_to(self, destination: Path) -> None:
        """Building writes into the source, and the user's checkout must stay as it is."""
        for name in self.names:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.folder / name, destination / name)


def check_out(source: str, base: Path) -> Checkout:
    is_remote = source.startswith("git+")
    return _describe(_fetch(source) if is_remote else paths.source_folder(source, base))


def _git(folder: Path, purpose: str, *arguments: str) -> str:
    if not shutil.which("git"):
        raise Unavailable("building from source needs git")
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    return tools.run(purpose, "git", *arguments, cwd=folder, env=env)


def _fetch(source: str) -> Path:
    scheme, _, rest = source.removeprefix("git+").partition("://")
    host, slash, path = rest.partition("/")
    path, _, ref = path.partition("@")
    url, purpose = f"{scheme}://{host}{slash}{path}", f"fetch {source}"
    folder = paths.cache("sources", digest(source))
    with FileLock(folder.with_suffix(".lock")):
        _git(folder, purpose, "init", "--quiet")
        try:
            _git(folder, purpose, "fetch", "--quiet", "--depth=1", "--", url, ref or "HEAD")
            ref = "FETCH_HEAD"
        except Unavailable:  # servers do not answer for a shortened commit
            depth = ["--unshallow"] if (folder / ".git/shallow").exists() else []
            _git(folder, purpose, "fetch", "--quiet", *depth, "--", url, "+refs/heads/*:refs/all/*")
        _git(folder, purpose, "checkout", "--quiet", "--force", "--detach", ref, "--")
    return folder


def _describe(folder: Path) -> Checkout:
    purpose = "read the git checkout"
    listed = _git(folder, purpose, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = sorted(name for name in set(listed.split("\0")) if (folder / name).is_file())
    revision = "g" + _git(folder, purpose, "rev-parse", "HEAD")[:9]
    if _git(folder, purpose, "--no-optional-locks", "status", "--porcelain", "."):
        revision += ".edited" + files.digest_of_files((name, folder / name) for name in names)[:6]
    return Checkout(folder, names, revision)

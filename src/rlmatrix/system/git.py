"""Calls git, and keeps a mirror of what has been fetched from each URL."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from rlmatrix.model.digest import digest
from rlmatrix.model.errors import Unavailable
from rlmatrix.system import files, paths, tools

_WHOLE_HISTORY = 2**31 - 1  # unlike --unshallow, it suits a complete repository too


def run(folder: Path, purpose: str, *arguments: str, **variables: str) -> str:
    if not shutil.which("git"):
        raise Unavailable(f"could not {purpose}: git is not installed")
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **variables}
    return tools.run(purpose, "git", *arguments, cwd=folder, env=env)


def ignored_among(root: Path, names: Iterable[str]) -> set[str]:
    """Return the names that git ignores in this folder, which need not be a repository."""
    purpose = "see which files git ignores"
    with tempfile.TemporaryDirectory() as empty:
        run(Path(empty), purpose, "init", "--quiet", "--bare")
        where = [] if (root / ".git").exists() else ["--git-dir", empty, "--work-tree=."]
        done = subprocess.run(
            ["git", *where, "check-ignore", "-z", "--stdin"],
            input=b"".join(os.fsencode(f"./{name}\0") for name in names),
            cwd=root,
            capture_output=True,
        )
    if done.returncode not in (0, 1):  # 1 says that it ignores none
        raise Unavailable(f"could not {purpose}: {os.fsdecode(done.stderr).strip()}")
    return {name.removeprefix("./") for name in os.fsdecode(done.stdout).split("\0") if name}


def url_and_ref(source: str) -> tuple[str, str]:
    """Of git+URL@REF."""
    scheme, _, rest = source.removeprefix("git+").partition("://")
    host, slash, path = rest.partition("/")
    path, _, ref = path.rpartition("@") if "@" in path else (path, "", "")
    return f"{scheme}://{host}{slash}{path}", ref or "HEAD"


class Repository:
    def __init__(self, place: str | Path) -> None:
        """A folder is read where it is, and never written to."""
        is_local = isinstance(place, Path) or place.startswith("file://")
        self.url = None if is_local else str(place)
        local = Path(str(place).removeprefix("file://"))
        self.folder = paths.cache("sources", f"mirror-{digest(self.url)}") if self.url else local
        if not self.folder.is_dir():
            raise Unavailable(f"no such repository: {self.folder.name}")

    def ask(self, *arguments: str) -> str:
        return run(self.folder, "read the repository", *arguments).strip()

    def commit(self, ref: str, with_history: bool = False) -> str:
        if not self.url:
            self.ask("rev-parse", "--git-dir")
            return self._known(ref) or self._known(f"origin/{ref}") or self._refuse(ref)
        with FileLock(self.folder.with_suffix(".lock")):
            self.ask("init", "--quiet", "--bare")
            stays = re.fullmatch(r"[0-9a-f]{40}|refs/tags/.*", ref) and not with_history
            return (stays and self._known(ref)) or self._fetched(ref, with_history)

    def _fetched(self, ref: str, with_history: bool) -> str:
        def fetch(depth: int, *what: str) -> None:
            options = ("--quiet", "--no-tags", f"--depth={depth}")
            run(self.folder, f"fetch {ref}", "fetch", *options, "--", self.url or "", *what)

        name = ref if ref.startswith("refs/tags/") else f"refs/fetched/{digest(ref)}"
        try:
            fetch(_WHOLE_HISTORY if with_history else 1, f"+{ref}:{name}")
        except Unavailable as error:
            if not re.search(r"remote ref|not our ref|unadvertised|invalid refspec", str(error)):
                raise
            # Servers do not answer for a shortened commit, or for one such as main~3.
            if re.fullmatch(r"[0-9a-f]{4,40}|.*[~^].*", ref):
                fetch(_WHOLE_HISTORY, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            name = ref
        return self._known(name) or self._refuse(ref)

    def _known(self, ref: str) -> str | None:
        with contextlib.suppress(Unavailable):
            return self.ask("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return None

    def _refuse(self, ref: str) -> str:
        raise Unavailable(f"the repository has no branch, tag or commit {ref.split('tags/')[-1]}")

    def tree(self, commit: str) -> Path:
        """Its files, in the cache."""

        def fill(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                index, purpose = {"GIT_INDEX_FILE": f"{scratch}/index"}, f"check out {commit[:9]}"
                run(self.folder, purpose, "read-tree", "--no-sparse-checkout", commit, **index)
                (folder / "files").mkdir()
                place = f"--work-tree={folder / 'files'}"
                run(self.folder, purpose, place, "checkout-index", "--all", **index)

        return files.make_once(paths.cache("sources") / f"tree-{commit}", fill) / "files"

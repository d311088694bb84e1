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
    """Run git in a folder and return its output. `purpose` completes "could not" in errors."""
    if not shutil.which("git"):
        raise Unavailable(f"could not {purpose}: git is not installed")
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **variables}
    return tools.run(purpose, "git", *arguments, cwd=folder, env=env)


def ignored_among(root: Path, names: Iterable[str]) -> set[str]:
    """Return the names that git ignores in this folder, which need not be a repository."""
    purpose = "see which files git ignores"
    with tempfile.TemporaryDirectory() as empty:
        run(Path(empty), purpose, "init", "--quiet", "--bare")
        command = ["git"]
        if not (root / ".git").exists():
            command += ["--git-dir", empty, "--work-tree=."]
        result = subprocess.run(
            [*command, "check-ignore", "-z", "--stdin"],
            input=b"".join(os.fsencode(f"./{name}\0") for name in names),
            cwd=root,
            capture_output=True,
        )
    if result.returncode not in (0, 1):  # 1 says that it ignores none
        raise Unavailable(f"could not {purpose}: {os.fsdecode(result.stderr).strip()}")
    return {name.removeprefix("./") for name in os.fsdecode(result.stdout).split("\0") if name}


def url_and_ref(source: str) -> tuple[str, str]:
    """Split git+URL@REF into the URL and the ref, which is HEAD if none is given."""
    scheme, _, rest = source.removeprefix("git+").partition("://")
    host, slash, path = rest.partition("/")
    ref = ""
    if "@" in path:
        path, _, ref = path.rpartition("@")
    return f"{scheme}://{host}{slash}{path}", ref or "HEAD"


class Repository:
    """A URL, which is mirrored in the cache, or a folder, which is read and never written to."""

    def __init__(self, place: str | Path) -> None:
        is_local = isinstance(place, Path) or place.startswith("file://")
        self.url = None if is_local else str(place)
        if self.url:
            self.folder = paths.cache("sources", f"mirror-{digest(self.url)}")
        else:
            self.folder = Path(str(place).removeprefix("file://"))
        if not self.folder.is_dir():
            raise Unavailable(f"no such repository: {self.folder.name}")

    def ask(self, *arguments: str) -> str:
        """Run git in the repository and return its output."""
        return run(self.folder, "read the repository", *arguments).strip()

    def commit(self, ref: str, *, with_history: bool = False) -> str:
        """Return the commit that a ref names, after fetching it if need be."""
        if not self.url:
            self.ask("rev-parse", "--git-dir")  # raises if the folder is no repository
            return self._resolve(ref) or self._resolve(f"origin/{ref}") or self._refuse(ref)
        with FileLock(self.folder.with_suffix(".lock")):
            self.ask("init", "--quiet", "--bare")
            never_moves = re.fullmatch(r"[0-9a-f]{40}|refs/tags/.*", ref)
            if never_moves and not with_history:
                mirrored = self._resolve(ref)
                if mirrored:
                    return mirrored
            return self._fetch(ref, with_history=with_history)

    def _fetch(self, ref: str, *, with_history: bool) -> str:
        """Fetch a ref into the mirror, and return its commit."""

        def fetch(depth: int, *refspecs: str) -> None:
            options = ("--quiet", "--no-tags", f"--depth={depth}")
            run(self.folder, f"fetch {ref}", "fetch", *options, "--", self.url or "", *refspecs)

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
        return self._resolve(name) or self._refuse(ref)

    def _resolve(self, ref: str) -> str | None:
        """Return a ref's commit without fetching, or None if the repository lacks it."""
        with contextlib.suppress(Unavailable):
            return self.ask("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return None

    def _refuse(self, ref: str) -> str:
        raise Unavailable(f"the repository has no branch, tag or commit {ref.split('tags/')[-1]}")

    def tree(self, commit: str) -> Path:
        """Return a folder of the cache that has the commit's files."""

        def fill(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                index = {"GIT_INDEX_FILE": f"{scratch}/index"}
                purpose = f"check out {commit[:9]}"
                run(self.folder, purpose, "read-tree", "--no-sparse-checkout", commit, **index)
                (folder / "files").mkdir()
                work_tree = f"--work-tree={folder / 'files'}"
                run(self.folder, purpose, work_tree, "checkout-index", "--all", **index)

        return files.make_once(paths.cache("sources") / f"tree-{commit}", fill) / "files"

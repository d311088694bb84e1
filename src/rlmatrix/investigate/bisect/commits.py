"""The commits between two refs, and the stacks on which to try each."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from rlmatrix.model.errors import BadInput, Unavailable
from rlmatrix.model.stack import Stack
from rlmatrix.system import git

UPSTREAM = {
    "torchrl": "https://github.com/pytorch/rl",
    "tensordict": "https://github.com/pytorch/tensordict",
}
# The host and the path of a repository, in any form of its URL.
_FORGE = re.compile(
    r"(?:(?:https?|ssh)://)?(?:[^/@]*@)?([\w-]+\.[\w.-]+)(?::\d+/|[:/])(.+?)(?:\.git)?/?"
)
_VERSION_BY_FILE = {
    "version.txt": r"^v?(\d+\.\d+)",
    "pyproject.toml": r"(?m)^version *= *.(\d+\.\d+)",
}


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    subject: str
    link: str | None


class History:
    """The repository that --repo names, by a path or a URL."""

    def __init__(self, repo: str) -> None:
        self._as_typed = repo
        self._url = repo if "://" in repo else f"file://{Path(repo).expanduser().resolve()}"
        try:
            self._git = git.Repository(self._url)
        except Unavailable:
            raise BadInput(f"--repo {repo}: no such folder") from None

    def resolve(self, ref: str) -> str:
        """Return the id of the commit that a ref names."""
        try:
            return self._git.commit(ref, with_history=True)
        except Unavailable as error:
            raise BadInput(f"--repo {self._as_typed}: {error}") from None

    def between(self, good: str, bad: str) -> list[Commit]:
        """Return the commits from the good end to the bad one, each next to a parent or child.

        Releases are tagged on branches, so the line goes back from the good end to where the two
        parted, and from there on to the bad end.
        """
        if good == bad:
            raise BadInput(f"--good and --bad are the same commit, {good[:9]}")
        try:
            fork = self._git.ask("merge-base", good, bad)
        except Unavailable:
            cause = "have no commit in common; a shallow clone needs `git fetch --unshallow`"
            raise BadInput(f"--good and --bad {cause}") from None
        good_to_fork = self._line_back(good, fork)
        bad_to_fork = self._line_back(bad, fork)
        return [*good_to_fork, *reversed(bad_to_fork[:-1])]

    def _line_back(self, end: str, fork: str) -> list[Commit]:
        """Return the commits from an end back to the fork, by the first parents that lead there."""
        on_the_way = self._log("--ancestry-path", f"{fork}..{end}") | self._log("-1", fork)
        line = [on_the_way[end]]
        while line[-1].id != fork:
            parents = [parent for parent in line[-1].parents if parent in on_the_way]
            line.append(on_the_way[parents[0]])
        return line

    def _log(self, *selection: str) -> dict[str, Commit]:
        """Return the commits that `git log` lists with these arguments, by their ids."""
        page = self._web_page()
        options = ["--no-show-signature", "-z", "--format=%H %P%n%s"]
        log = self._git.ask("log", *options, *selection, "--")
        commits = {}
        for entry in filter(None, log.split("\0")):
            ids, _, subject = entry.partition("\n")
            commit_id, *parents = ids.split()
            link = f"{page}/commit/{commit_id}" if page else None
            commits[commit_id] = Commit(commit_id, parents, subject, link)
        return commits

    def _web_page(self) -> str | None:
        origin = self._git.url or self._git.ask("config", "--default=", "remote.origin.url")
        match = _FORGE.fullmatch(origin)
        if not match:
            return None
        host, path = match.groups()
        return f"https://{host}/{path}"

    def series_of(self, commit: str) -> str | None:
        """Return the minor version that a commit's files declare, if they do."""
        for file_name, pattern in _VERSION_BY_FILE.items():
            with contextlib.suppress(Unavailable):
                if match := re.search(pattern, self._git.ask("show", f"{commit}:{file_name}")):
                    return match[1]
        return None

    def stacks_for(
        self, axis: str, commit: Commit, held: Stack, series_of_ends: list[str]
    ) -> list[Stack]:
        """Return the stacks on which to try a commit, until one serves.

        The other of torchrl and tensordict is as it is held, or else of the oldest series that
        serves. `series_of_ends` has the series of those ends that declare theirs.
        """
        other = "tensordict" if axis == "torchrl" else "torchrl"
        versions = []
        if held[other] or not series_of_ends:
            versions.append(held[other])
        if series_of_ends:
            oldest = min(map(Version, series_of_ends))
            newest = max(map(Version, series_of_ends))
            # Between releases, TorchRL relies on the tensordict that has yet to come out.
            upcoming = newest.minor + 1
            versions += [f"{oldest.major}.{minor}" for minor in range(oldest.minor, upcoming + 1)]
        versions.append(">=0")
        stack = held.with_(**{axis: f"git+{self._url}@{commit.id}"})
        return [stack.with_(**{other: version}) for version in dict.fromkeys(versions)]

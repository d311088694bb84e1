"""Masks what is private to this machine: credentials, and the paths of its user."""

import functools
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from rlmatrix.model import credentials
from rlmatrix.model.credentials import MASK

# A shorter value may be part of any word, so it is masked only where it stands alone.
_LONG = 8
_NAMES_AN_INDEX = re.compile(r"(UV|PIP)_\w*(INDEX|FIND_LINKS)\w*|RLMATRIX_MIRROR_\w+")
_INDEX_WITH_A_PATH = re.compile(r"https?://(?:[^\s/]*@)?([^\s/]+/\S+?)(?:/(?:simple|whl))/?(?!\S)")
_PATH_BEGINS = (
    r"(?:(?<![\w/.~$-])|(?<=file://)|(?<=sqlite:///)|(?<=(?<!\w)-[IL])|(?<![\w/.])(?:\.\./)*\.\.)"
)
_NAME_ENDS = r"(?![\w-]|\.\w)"
_TRIALS_FOLDER = r"(?:/trial|/[^\s\"':]{0,300}/sessions/[\w-]+/tmp\w+)/work"
_ANY_HOME = r"/(?:(?:[\w-]{1,30}/)?home|Users|mnt/[a-z]/Users)/[\w.-]*\w"


class Mask:
    """Hides the given secrets, this process's own, and whatever has the form of one."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = _pattern_for(
            frozenset(secrets) | _secrets_in(frozenset(os.environ.items()))
        )
        self._folders = _folders(os.getcwd(), str(Path.home()), os.environ.get("RLMATRIX_CACHE"))

    def credentials_in(self, text: str, *, is_code: bool = False) -> str:
        """Return the text with its credentials masked, and its paths as they are."""
        if self._secrets:
            text = self._secrets.sub(MASK, text)
        return credentials.masked(text, is_code=is_code)

    def finds_a_secret_in(self, text: str) -> bool:
        """Whether the text has a value that is known to be secret. Forms are not looked for."""
        return bool(self._secrets and self._secrets.search(text))

    def paths_in(self, text: str) -> str:
        """Return the text with paths relative to the trial, the project, the cache or home."""
        if "/" not in text:
            return text
        for pattern, replacement in self._folders:
            text = pattern.sub(replacement, text)
        return text

    def text(self, text: str) -> str:
        """Return the text as it may leave this machine."""
        return self.paths_in(self.credentials_in(text))


@functools.lru_cache(maxsize=1)
def _secrets_in(environment: frozenset[tuple[str, str]]) -> frozenset[str]:
    """Return the credentials among these variables, and the addresses of private indexes."""
    variables = dict(environment)
    secrets = {value for value in credentials.in_variables(variables) if len(value) >= _LONG}
    for name, value in variables.items():
        if _NAMES_AN_INDEX.fullmatch(name):
            secrets.update(_INDEX_WITH_A_PATH.findall(value))
    return frozenset(secrets)


@functools.lru_cache(maxsize=256)
def _pattern_for(secrets: frozenset[str]) -> re.Pattern[str] | None:
    """Return a pattern for every spelling of the secrets, or None if none is worth hiding."""
    spellings: set[str] = set()
    for secret in secrets:
        if credentials.is_worth_hiding(secret):
            spellings.update(_spellings(secret))
    alternatives = []
    for spelling in sorted(spellings, key=len, reverse=True):
        if len(spelling) >= _LONG:
            alternatives.append(re.escape(spelling))
        else:
            alternatives.append(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])")
    return re.compile("|".join(alternatives)) if alternatives else None


def _spellings(secret: str) -> set[str]:
    """Return the ways in which a program is likely to quote a value."""
    encoded = os.fsencode(secret)
    quoted = {repr(secret)[1:-1], repr(encoded)[2:-1], json.dumps(secret)[1:-1]}
    in_urls = {quote(encoded), quote(encoded, safe=""), quote_plus(encoded), unquote(secret)}
    lines = {line.strip() for line in secret.splitlines() if len(line.strip()) >= _LONG}
    return {secret, secret.strip(), *quoted, *in_urls, *lines}


@functools.lru_cache(maxsize=1)
def _folders(project: str, home: str, cache: str | None) -> list[tuple[re.Pattern[str], str]]:
    """Return a pattern for each folder, with what stands for it. The innermost come first."""
    short_names = {home: "~", os.path.realpath(home): "~"}
    if cache:
        short_names[os.path.realpath(os.path.expanduser(cache))] = "$RLMATRIX_CACHE"
    if project.count("/") > 1:  # a folder such as /tmp or /app says nothing of anyone
        short_names.setdefault(project, ".")
    patterns = [(_whole_folder(_TRIALS_FOLDER), ".")]
    for folder in sorted(short_names.keys() - {"/"}, key=len, reverse=True):
        patterns.append((_whole_folder(re.escape(folder)), short_names[folder]))
    patterns.append((_whole_folder(_ANY_HOME), "~"))
    return patterns


def _whole_folder(pattern: str) -> re.Pattern[str]:
    """Compile a folder's pattern, to match only from the start of a path to the end of a name."""
    return re.compile(f"{_PATH_BEGINS}{pattern}{_NAME_ENDS}")

"""Every error that a user may meet. `cli.main` turns them into a message and an exit status."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from rlmatrix.model.verdict import Obstacle

GO_ON = "repeat the command (`run` with --resume)"


class RlmatrixError(Exception):
    exit_status = 3
    log: Path | None = None  # of the lock or build that failed

    @property
    def with_log(self) -> str:
        """For the terminal. Results are published, so they get the message without the path."""
        return f"{self} (log: {self.log})" if self.log else str(self)


class BadInput(RlmatrixError):
    exit_status = 2


class CannotRun(RlmatrixError):
    """The host or the engine failed, so the run stops."""


class EngineFailed(CannotRun):
    """One engine is lost or full. Where it is a remote host's, the others go on."""


def raise_if_full(engines_words: str) -> None:
    if "no space left" in engines_words.lower():
        raise EngineFailed("the engine's disk is full. `rlmatrix clean` frees space.") from None


class Unavailable(RlmatrixError):
    """One stack or trial cannot be had. Its cells are `not-run`, and the rest go on."""

    outcome: Literal["not-run", "environment"] = "not-run"
    obstacle: Obstacle = "trouble"

    def __init__(self, message: str, obstacle: Obstacle | None = None) -> None:
        super().__init__(message)
        if obstacle:
            self.obstacle = obstacle


class BuildFailed(Unavailable):
    """A source does not build, whatever else its stack has."""

    obstacle: Obstacle = "broken"


class Unusable(Unavailable):
    """A stack was built but does not work on this host."""

    outcome = "environment"


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about a name that is not among the valid ones."""
    names = list(dict.fromkeys(valid))
    if close := difflib.get_close_matches(name.lower(), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from: {', '.join(names)}" if names else "there are none"

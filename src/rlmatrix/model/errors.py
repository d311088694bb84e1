"""Every error that a user may meet. `cli.main` turns them into a message and an exit status."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from rlmatrix.model.verdict import Obstacle

HOW_TO_RESUME = "repeat the command (`run` with --resume)"


class RlmatrixError(Exception):
    """An error that the user gets as a message, without a traceback."""

    exit_status = 3
    log: Path | None = None  # of the lock or build that failed

    @property
    def with_log(self) -> str:
        """The message with its log's path, for the terminal only: results are published."""
        return f"{self} (log: {self.log})" if self.log else str(self)


class BadInput(RlmatrixError):
    """The user has to correct an argument or a file."""

    exit_status = 2


class CannotRun(RlmatrixError):
    """The host or the engine failed, so the run stops."""


class EngineFailed(CannotRun):
    """One engine is lost or full. Where it is a remote host's, the others go on."""


def raise_if_full(engine_message: str) -> None:
    """Raise EngineFailed if the engine's message says that its disk is full."""
    if "no space left" in engine_message.lower():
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
    """Return the end of a message about an invalid name: the nearest valid one, or all of them."""
    names = list(dict.fromkeys(valid))
    if not names:
        return "there are none"
    close = difflib.get_close_matches(name.lower(), names, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return f"choose from: {', '.join(names)}"

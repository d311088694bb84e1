"""The `current` engine: an interpreter that exists already, in which nothing is installed."""

import os
import shutil

from rlmatrix.engines import checks
from rlmatrix.engines.local import LocalEngine
from rlmatrix.errors import BadInput, CannotRun, Unavailable
from rlmatrix.lock.lockfile import Lock
from rlmatrix.session import Session
from rlmatrix.stack import Stack


class CurrentEngine(LocalEngine):
    name = "current"

    def __init__(self, session: Session, interpreter: str) -> None:
        super().__init__(session)
        if not (found := shutil.which(interpreter)):
            raise BadInput(f"--python {interpreter}: no such program")
        self._interpreter = os.path.abspath(found)  # not resolved, which would leave a venv

    def identify(self) -> tuple[Stack, str]:
        try:
            return checks.identify(self, self._interpreter)
        except Unavailable as error:
            hint = "`--python` names an interpreter (3.10 or newer) that has torch and torchrl"
            raise CannotRun(f"{self._interpreter}: {error}. {hint}.") from None

    def handle(self, lock: Lock) -> str:
        return self._interpreter

    def has(self, lock: Lock) -> bool:
        return True

    def build(self, lock: Lock) -> None:
        pass

    def environment(self, interpreter: str) -> dict[str, str]:
        return dict(os.environ)

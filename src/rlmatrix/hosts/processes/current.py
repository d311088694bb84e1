"""The store that is an interpreter which exists already, and in which nothing is installed."""

import os
import shutil

from rlmatrix.hosts import identity
from rlmatrix.hosts.host import Launcher, Store
from rlmatrix.model.errors import BadInput, CannotRun, Unavailable
from rlmatrix.model.lock import Lock


class CurrentStore(Store):
    """Has one stack, which `checker` imports to learn what it is. Its handle is the interpreter."""

    def __init__(self, checker: Launcher, interpreter: str) -> None:
        path = shutil.which(interpreter)
        if not path:
            raise BadInput(f"--python {interpreter}: no such program")
        self._checker = checker
        self._interpreter = os.path.abspath(path)  # not resolved, which would leave a venv

    def installed(self) -> Lock:
        try:
            return identity.identify(self._checker, self._interpreter)
        except Unavailable as error:
            hint = "`--python` names an interpreter (3.10 or newer) that has torch and torchrl"
            raise CannotRun(f"{self._interpreter}: {error}. {hint}.") from None

    def with_foundation(self, lock: Lock) -> Lock:
        return lock

    def handle(self, lock: Lock) -> str:
        return self._interpreter

    def has(self, lock: Lock) -> bool:
        return True

    def extension_error(self, lock: Lock) -> str | None:
        return identity.extension_error(self._checker, self.handle(lock), lock)

    def build(self, lock: Lock) -> None:
        pass

"""One use of the cache: its scratch folder, and how others can tell that it is still going on."""

import contextlib
import itertools
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from rlmatrix.model.digest import digest
from rlmatrix.system import files, paths, progress, tools

OWNER_LABEL = "rlmatrix.owner"
SESSION_LABEL = "rlmatrix.session"
_HEARTBEAT_SECONDS = 60
_SILENCE_SECONDS = 900  # after which a session of another machine counts as ended


class Session:
    """Holds a lock while it lives. The kernel releases it however the process ends.

    On a shared disk, locks may not reach other machines, so those go by its heartbeat.
    """

    def __init__(self) -> None:
        self.id = _machine() + uuid.uuid4().hex[:12]
        self.owner = digest(socket.gethostname(), str(paths.cache()))[:8]
        self.folder = paths.cache("sessions") / self.id
        self.labels = {OWNER_LABEL: self.owner, SESSION_LABEL: self.id}
        self._alive = FileLock(self.folder / "alive", thread_local=False)
        self._ended = threading.Event()

    def __enter__(self) -> "Session":
        with _exclusive():
            for folder in set(paths.cache("sessions").iterdir()) - set(_live_folders()):
                files.remove_tree(folder)
            self.folder.mkdir()
            self._alive.acquire()
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def _beat(self) -> None:
        while not self._ended.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self.folder)

    def __exit__(self, *_error: object) -> None:
        self._ended.set()
        with _exclusive():
            files.remove_tree(self.folder)
            self._alive.release()

    def abandoned(self, owners: Mapping[str, str | None], *, is_ending: bool) -> list[str]:
        """Return the names of the things that no session will come back for.

        `owners` gives the session that made each thing.
        """
        alive = self.others()
        if not is_ending:
            alive.add(self.id)
        # What the user starts from one of our images has no session.
        return [name for name, session in owners.items() if session and session not in alive]

    def others(self) -> set[str]:
        """Return the ids of the other sessions that are alive."""
        with _exclusive():
            return {folder.name for folder in _live_folders()} - {self.id}

    def use(self, host: str | None, handles: Iterable[str]) -> None:
        """Record which stacks of this host must not be evicted."""
        with _exclusive():
            (self.folder / f"using-{digest(host)}").write_text("\n".join(handles))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[set[str]]:
        """Yield the stacks that any session uses. None can take up another while this is open."""
        with _exclusive():
            handles: set[str] = set()
            for folder in _live_folders():
                for listing in folder.glob("using-*"):
                    handles.update(listing.read_text().splitlines())
            yield handles


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Wait for the cache's turn to build, so that no build downloads or evicts what another has."""
    lock = FileLock(paths.cache() / "building.lock")
    for attempt in itertools.count():
        with contextlib.suppress(Timeout):
            lock.acquire(timeout=1)
            break
        tools.raise_if_stopping()
        if attempt == 0:
            progress.say("waiting for another run's build")
    try:
        yield
    finally:
        lock.release()


def _exclusive() -> FileLock:
    return FileLock(paths.cache() / "sessions.lock")


def _machine() -> str:
    """Return the prefix of the ids of this machine's sessions."""
    return f"{digest(socket.gethostname())[:6]}-"


def _live_folders() -> Iterator[Path]:
    return filter(_is_alive, paths.cache("sessions").iterdir())


def _is_alive(folder: Path) -> bool:
    try:
        is_elsewhere = "-" in folder.name and not folder.name.startswith(_machine())
        if is_elsewhere and time.time() - folder.stat().st_mtime < _SILENCE_SECONDS:
            return True
        with FileLock(folder / "alive", timeout=0):
            return False
    except Timeout:
        return True
    except FileNotFoundError:  # it has just ended
        return False

"""The trials so far, as one file that can be carried from one fresh machine to the next."""

import contextlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from fidelity.wheels import CannotStart


@contextlib.contextmanager
def unpacked(state: Path) -> Iterator[Path]:
    """Yield a folder with the file's trials, and write the file again however the work ends."""
    with tempfile.TemporaryDirectory(prefix="rlmatrix-fidelity-") as scratch:
        trials = Path(scratch, "trials")
        trials.mkdir()
        if state.exists():
            try:
                with zipfile.ZipFile(state) as archive:
                    archive.extractall(trials)
            except zipfile.BadZipFile:
                raise CannotStart(f"{state} is damaged. Delete it to start again.") from None
        state.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield trials
        finally:
            # Under another name first, so that a kill leaves the earlier state whole.
            Path(shutil.make_archive(f"{state}.part", "zip", trials)).replace(state)

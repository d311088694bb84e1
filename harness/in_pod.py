"""A trial in a pod: the request comes in a variable, and the evidence leaves in the log."""

import base64
import os
import zlib
from pathlib import Path

from rlmatrix_harness.supervisor import artifacts
from rlmatrix_harness.supervisor.trial import main

_LONGEST_LINE = 8000  # container runtimes split longer ones


def _print_file(path: Path) -> None:
    """Print a file, compressed, in lines that begin with its stem. A missing one gives none."""
    if not path.exists():
        return
    text = base64.b64encode(zlib.compress(path.read_bytes())).decode()
    for start in range(0, len(text), _LONGEST_LINE):
        print(path.stem, text[start : start + _LONGEST_LINE])


if __name__ == "__main__":
    folder = Path(__file__).parents[1]
    (folder / "request.json").write_text(os.environ.pop("RLMATRIX_REQUEST"))
    main(folder)
    if not (folder / "evidence.json").exists():
        raise SystemExit("the pod was told to stop")
    _print_file(folder / artifacts.NAME)
    _print_file(folder / "evidence.json")

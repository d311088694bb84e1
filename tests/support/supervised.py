"""A script under the real supervisor, with this interpreter for its stack."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from rlmatrix.hosts import payload
from rlmatrix.model.request import Request


@contextlib.contextmanager
def _started(request, stall=None):
    """Gives the supervisor's process, with a function that waits for the evidence."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        payload.write(request, folder, contained=False)
        asked = json.loads((folder / "request.json").read_text())
        (folder / "request.json").write_text(
            json.dumps({**asked, "stall": stall or asked["stall"]})
        )
        command = [sys.executable, folder / "harness/supervise.py", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:

            def evidence():
                assert process.wait() == 0
                return payload.parse_evidence((folder / "evidence.json").read_bytes())

            process.evidence, process.folder = evidence, folder
            yield process


def started(script, *arguments, stall=None, **options):
    request = Request([f"./{script.name}", *arguments], {script.name: script}, **options)
    return _started(request, stall)


def evidence_for(request):
    with _started(request) as process:
        return process.evidence()


def evidence_of(script, *arguments, **options):
    with started(script, *arguments, **options) as process:
        return process.evidence()

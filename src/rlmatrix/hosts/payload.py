"""The files that a trial is sent, and the evidence that it sends back."""

import json
import re
import shutil
import zipfile
from pathlib import Path
from typing import IO

from rlmatrix.hosts import simgpu
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.evidence import Evidence
from rlmatrix.model.request import Request
from rlmatrix.model.text import one_line
from rlmatrix.model.trial import evidence_adapter
from rlmatrix.outcome.classify import classify
from rlmatrix.system import harness, progress

Files = dict[str, Path | bytes]
_PROGRESS = re.compile(rb"^progress (.*)\n", re.MULTILINE)  # in what the supervisor prints
_OUTPUT = re.compile(rb'^output (\d+) (".*")\n', re.MULTILINE)
ARTIFACTS = "artifacts.zip"
WRAP_UP = "work/wrap-up"  # a file that asks the workload to report what it has
SECONDS_TO_WRAP_UP = 20
# The two ways in which the supervisor takes the values of `pass_env`, and then forgets them.
PASSED_VARIABLE = "RLMATRIX_PASSED"
PASSED_FILE = "passed.json"


def files_of(request: Request, *, contained: bool) -> Files:
    """Return all of a trial's files, by their names in its folder."""
    return {"request.json": request.as_json(contained=contained).encode(), **shared_files(request)}


def shared_files(request: Request) -> Files:
    """Return the files that are the same for every trial of a cell.

    Only a simulated one gets the simulated library.
    """
    libraries = simgpu.libraries() if request.simulated else {}
    return {
        **{f"harness/{name}": text for name, text in harness.sources().items()},
        **{f"work/{name}": path for name, path in request.files.items()},
        **{f"site-packages/{name}": path for name, path in request.packages.items()},
        **{f"simgpu/{name}": path for name, path in libraries.items()},
    }


def write(request: Request, folder: Path, *, contained: bool) -> None:
    """Write a trial's files into a folder. `contained` says that it will run in a container."""
    for name, content in files_of(request, contained=contained).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            shutil.copy(content, folder / name)


def parse_evidence(data: bytes) -> Evidence:
    """Parse a trial's evidence.json."""
    try:
        # Bytes that were not UTF-8 arrive as lone surrogates, which no file could hold.
        text = json.dumps(json.loads(data), ensure_ascii=False)
        return evidence_adapter().validate_json(text.encode(errors="replace"))
    except ValueError:
        raise Unavailable("the trial's evidence is damaged") from None


def keep_artifacts(request: Request, archive: IO[bytes] | Path) -> None:
    """Unpack a trial's artifacts where the request wants them, unless they are too large.

    The workload could have written this archive itself. zipfile makes no links, and drops what
    would lead a name out of the folder.
    """
    if not request.keep_artifacts_in:
        return
    try:
        with zipfile.ZipFile(archive) as opened:
            if sum(entry.file_size for entry in opened.infolist()) > request.room_for_artifacts:
                raise zipfile.BadZipFile
            opened.extractall(request.keep_artifacts_in)
    except zipfile.BadZipFile:
        progress.say("a trial's artifacts are damaged, and are left out")


def lines_to_read(request: Request) -> int:
    """Return how many of the log's last lines to read at each look."""
    return 500 if request.on_output else 1


def pass_on_progress(request: Request, log: bytes) -> None:
    """Give the request's callbacks the output in the supervisor's log, and its latest progress."""
    if request.on_output:
        for number, text in _OUTPUT.findall(log):
            request.on_output(int(number), json.loads(text))
    if request.on_progress and (reports := _PROGRESS.findall(log)):
        request.on_progress(one_line(reports[-1].decode(errors="replace")))


def last_words(log: bytes) -> str:
    """Return the end of what a supervisor that left no evidence has said about itself."""
    without_output = _OUTPUT.sub(b"", log)
    messages = _PROGRESS.sub(b"", without_output)
    return one_line(messages[-300:].decode(errors="replace"))


def is_to_be_kept(request: Request, evidence: Evidence | None) -> bool:
    """Return whether to keep a trial's container or folder: on request, unless it passed."""
    if not request.keep_as:
        return False
    return evidence is None or classify(evidence).outcome != "pass"

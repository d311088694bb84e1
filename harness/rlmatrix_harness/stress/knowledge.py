"""What the lanes of a search know, shared through a folder."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlmatrix_harness import procfs
from rlmatrix_harness.stress.failures import Evidence, Failure

# A symptom with its smallest case, in words, as "symptom" and "case".
Finding = dict[str, Any]


class Knowledge:
    """The findings, their proofs and the runs of one search. `earlier` are those it starts with."""

    def __init__(self, folder: Path, earlier: Iterable[Finding] = ()) -> None:
        self._folder = folder
        for finding in earlier:
            self.add(finding)

    def add(self, finding: Finding) -> None:
        self._append("known", finding)

    def add_proof(self, proof: Finding) -> None:
        """Keep a finding's script and evidence, which are large, and which only the host reads."""
        self._append("proofs", proof)

    def proofs(self) -> list[Finding]:
        return self._read("proofs")

    def findings(self) -> list[Finding]:
        """Return all, in an order that does not depend on which lane was first."""
        findings = self._read("known")
        return sorted(findings, key=lambda finding: (len(finding["case"]), finding["case"]))

    def with_symptom(self, symptom: str) -> list[Finding]:
        return [finding for finding in self.findings() if finding["symptom"] == symptom]

    def recall_or_run(self, name: str, run: Callable[[], list[Failure]]) -> list[Failure]:
        """Return the failures of the run with this name, and make that run if no lane has."""
        path = self._path(name, "run")
        if path.exists():
            return [Failure(**fields) for fields in json.loads(path.read_text())]
        failures = run()
        part = path.with_suffix(f".part{os.getpid()}")
        part.write_text(json.dumps([asdict(failure) for failure in failures]))
        part.rename(path)
        return failures

    def keep_evidence(self, name: str, evidence: Evidence) -> None:
        self._path(name, "evidence").write_text(json.dumps(evidence))

    def evidence(self, name: str) -> Evidence:
        return dict(json.loads(self._path(name, "evidence").read_text()))

    @contextlib.contextmanager
    def alone_with(self, name: str) -> Iterator[None]:
        """Wait until no other lane holds the lock of this name, and hold it."""
        with self._path(name, "lock").open("w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            yield

    def _append(self, name: str, record: Finding) -> None:
        with self.alone_with(name), (self._folder / name).open("a") as file:
            file.write(json.dumps(record) + "\n")

    def _read(self, name: str) -> list[Finding]:
        whole_lines = procfs.read(str(self._folder / name)).split("\n")[:-1]
        return [json.loads(line) for line in whole_lines]

    def _path(self, name: str, suffix: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()}.{suffix}"

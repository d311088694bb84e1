"""Reads the events that the trial's processes write, and keeps what they add up to."""

import bisect
import contextlib
import json
from pathlib import Path
from typing import Any

from rlmatrix_harness.supervisor.processes import ProcessTable
from rlmatrix_harness.supervisor.tests import TestLog

_MAX_ERRORS, _MAX_COLLECTORS, _MAX_WARNINGS = 30, 20, 200
_PROGRESS = ("phase", "step", "worker", "exiting")


class Journal:
    def __init__(self, path: Path, processes: ProcessTable) -> None:
        path.write_bytes(b"")
        self._file, self._partial_line = path.open("rb"), b""
        self._processes = processes
        self._steps: list[tuple[float, int]] = []
        self.phases: dict[int, str] = {}  # by process, the latest last
        self.raised: set[int] = set()  # the processes whose main thread an exception has ended
        self.reports_progress = False
        self.signs_of_progress = 0
        self.host: dict[str, Any] | None = None
        self.gpu_memory: int | None = None
        self.peak_gpu_memory: int | None = None
        self.others_gpu_memory: dict[str, int] = {}
        self.facts: dict[str, Any] = {}
        self._errors: dict[tuple[bool, bool], list[dict[str, Any]]] = {}
        self.ignored_errors: list[dict[str, Any]] = []
        self.not_run: dict[str, Any] | None = None
        self.early_reads: list[float] = []
        self.tests = TestLog()
        self.collectors: dict[tuple[int, int], dict[str, Any]] = {}  # by process and number
        self.first_batch_at: float | None = None
        self.warnings: dict[tuple[int, str], None] = {}  # each with its process, in their order

    def close(self) -> None:
        self._file.close()

    @property
    def errors(self) -> list[dict[str, Any]]:
        kept = (error for errors in self._errors.values() for error in errors)
        return sorted(kept, key=lambda error: error["at"])

    def catch_up(self) -> None:
        *lines, self._partial_line = (self._partial_line + self._file.read()).split(b"\n")
        for line in lines:
            with contextlib.suppress(ValueError):  # cut short by a full disk
                self._take(json.loads(line))

    def step_at(self, moment: float) -> int | None:
        count = bisect.bisect(self._steps, (moment,))
        return self._steps[count - 1][1] if count else None

    def progress(self) -> str:
        """In words, on one line."""
        step = [f"step {number}" for _, number in self._steps[-1:]]
        words = self.facts.get("progress") or ", ".join([*[*self.phases.values()][-1:], *step])
        words = self.tests.running["name"].rpartition("::")[2] if self.tests.running else words
        return " ".join(str(words).split())[:100]

    def _keep(self, error: dict[str, Any]) -> None:
        """Those of destructors, of probes and of stopped workers are capped apart, so that they
        cannot crowd out the cause. Of each sort, the first and the last stay."""
        process = self._processes[error["pid"]]
        sort = bool(process.role or process.began_work), bool(error["signal"])
        kept = self.ignored_errors if error["ignored"] else self._errors.setdefault(sort, [])
        kept.append(error)
        if len(kept) > _MAX_ERRORS:
            del kept[_MAX_ERRORS * 2 // 3]

    def _take(self, event: dict[str, Any]) -> None:
        pid, at = event["pid"], event["at"]
        if event["event"] == "test":  # one test's reports bind no other
            self.reports_progress = False
            self.phases.clear()
        if self.tests.take(event):
            return
        if event["event"] in _PROGRESS:
            self.signs_of_progress += 1
        match event["event"]:
            case "phase":
                self.phases.pop(pid, None)
                self.phases[pid], self.reports_progress = event["name"], True
            case "exiting":
                self.phases[pid] = "interpreter exit"
            case "step" if not self._steps or event["number"] > self._steps[-1][1]:
                self._steps.append((at, event["number"]))
                self.reports_progress = True
            case "raised":
                self.raised.add(pid)
            case "facts":
                self.facts.update(event["facts"])
            case "collector" if event["number"] < _MAX_COLLECTORS:
                self.collectors[pid, event["number"]] = event["use"]
                if event["use"]["batches"] and self.first_batch_at is None:
                    self.first_batch_at = at
            case "warning" if len(self.warnings) < _MAX_WARNINGS:
                self.warnings[pid, event["text"]] = None
            case "early_read":
                self.early_reads.append(at)
            case "host":
                self.host = event["facts"]
            case "gpu_memory":
                self.gpu_memory = event["used"]
                self.peak_gpu_memory = max(event["used"], self.peak_gpu_memory or 0)
            case "others_gpu_memory":
                self.others_gpu_memory = event["by_card"]
            case "not_run" if not self.not_run:
                self.not_run = {"at": at, "reason": event["reason"]}
            case "error":
                self._keep(_error(event))
            case "exit":
                self._processes[pid].exit_error = _error(event)
            case "context":
                self._processes[pid].took_context = True
                self._processes[pid].context_gpu = event["gpu"]
                self._processes[pid].context_stack = event["stack"]
            case "worker":
                self._processes[event["child"]].role = event["role"]
                self._processes[event["child"]].parent = pid
            case "began_work":
                self._processes[pid].began_work = True
            case "script":
                self._processes[pid].role = self._processes[pid].role or "script"
            case "helper":
                self._processes[pid].role = "helper"
            case "planned_exit":
                self._processes[pid].exit_was_planned = True
            case "ends_its_group":
                self._processes[pid].ended_its_group = True
            case "sent":
                for target in event["targets"]:
                    self._processes[target].receive(event["signal"], at)
            case "unread":
                self._processes[event["child"]].unnoticed = True
            case "ended":
                self._processes[event["child"]].end(event["status"], at)


def _error(event: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key != "event"}

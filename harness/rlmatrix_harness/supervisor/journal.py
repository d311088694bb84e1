"""Reads the events that the trial's processes write, and keeps what they add up to."""

import bisect
import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from rlmatrix_harness.supervisor.processes import ProcessTable
from rlmatrix_harness.supervisor.tests import Event, TestLog

_MAX_ERRORS = 30
_MAX_COLLECTORS = 20
_MAX_WARNINGS = 200
_PROGRESS = ("phase", "step", "worker", "exiting")


class _Step(NamedTuple):
    at: float
    number: int


class _ErrorKind(NamedTuple):
    is_of_the_workload: bool  # and not of a program that it ran
    is_from_a_signal: bool


class Journal:
    """What the events of one session have said so far. Those of a process go to `processes`."""

    def __init__(self, path: Path, processes: ProcessTable) -> None:
        path.write_bytes(b"")
        self._file = path.open("rb")
        self._partial_line = b""
        self._processes = processes
        self._steps: list[_Step] = []
        self.phases: dict[int, str] = {}  # by process, the latest last
        self.raised: set[int] = set()  # the processes whose main thread an exception has ended
        self.reports_progress = False
        self.signs_of_progress = 0
        self.host: dict[str, Any] | None = None
        self.gpu_memory: int | None = None
        self.peak_gpu_memory: int | None = None
        self.others_gpu_memory: dict[str, int] = {}
        self.facts: dict[str, Any] = {}
        self._errors: dict[_ErrorKind, list[dict[str, Any]]] = {}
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
        """The exceptions that were not ignored, the earliest first."""
        kept = (error for errors in self._errors.values() for error in errors)
        return sorted(kept, key=lambda error: error["at"])

    def catch_up(self) -> None:
        """Take in the events that were written since the last call."""
        lines = (self._partial_line + self._file.read()).split(b"\n")
        self._partial_line = lines.pop()
        for line in lines:
            with contextlib.suppress(ValueError):  # cut short by a full disk
                self._take(json.loads(line))

    def step_at(self, moment: float) -> int | None:
        """Return the last step that was reported before a moment."""
        count = bisect.bisect(self._steps, (moment,))
        return self._steps[count - 1].number if count else None

    def progress(self) -> str:
        """Return how far the workload has got, in words on one line."""
        if self.tests.running:
            words = self.tests.running["name"].rpartition("::")[2]
        else:
            words = self.facts.get("progress") or self._phase_and_step()
        return " ".join(str(words).split())[:100]

    def _phase_and_step(self) -> str:
        parts = []
        if self.phases:
            parts.append(list(self.phases.values())[-1])
        if self._steps:
            parts.append(f"step {self._steps[-1].number}")
        return ", ".join(parts)

    def _keep_error(self, error: dict[str, Any]) -> None:
        """Keep an error. Where there are too many of its kind, the first and the last stay.

        Those of destructors, of probes and of stopped workers are capped apart, so that they
        cannot crowd out the cause.
        """
        process = self._processes[error["pid"]]
        if error["ignored"]:
            kept = self.ignored_errors
        else:
            kind = _ErrorKind(
                is_of_the_workload=bool(process.role or process.began_work),
                is_from_a_signal=bool(error["signal"]),
            )
            kept = self._errors.setdefault(kind, [])
        kept.append(error)
        if len(kept) > _MAX_ERRORS:
            del kept[_MAX_ERRORS * 2 // 3]

    def _take(self, event: Event) -> None:
        if event["event"] == "test":  # one test's reports bind no other
            self.reports_progress = False
            self.phases.clear()
        if self.tests.take(event):
            return
        # Each of these passes over the events that are not its own.
        self._take_progress(event)
        self._take_result(event)
        self._take_gpu_report(event)
        self._take_news_of_sender(event)
        self._take_news_of_others(event)

    def _take_progress(self, event: Event) -> None:
        pid = event["pid"]
        if event["event"] in _PROGRESS:
            self.signs_of_progress += 1
        match event["event"]:
            case "phase":
                self.phases.pop(pid, None)
                self.phases[pid] = event["name"]
                self.reports_progress = True
            case "exiting":
                self.phases[pid] = "interpreter exit"
            case "step" if not self._steps or event["number"] > self._steps[-1].number:
                self._steps.append(_Step(event["at"], event["number"]))
                self.reports_progress = True
            case "raised":
                self.raised.add(pid)

    def _take_result(self, event: Event) -> None:
        match event["event"]:
            case "facts":
                self.facts.update(event["facts"])
            case "collector" if event["number"] < _MAX_COLLECTORS:
                self.collectors[event["pid"], event["number"]] = event["use"]
                if event["use"]["batches"] and self.first_batch_at is None:
                    self.first_batch_at = event["at"]
            case "warning" if len(self.warnings) < _MAX_WARNINGS:
                self.warnings[event["pid"], event["text"]] = None
            case "early_read":
                self.early_reads.append(event["at"])
            case "not_run" if not self.not_run:
                self.not_run = {"at": event["at"], "reason": event["reason"]}
            case "error":
                self._keep_error(_error(event))

    def _take_gpu_report(self, event: Event) -> None:
        match event["event"]:
            case "host":
                self.host = event["facts"]
            case "gpu_memory":
                self.gpu_memory = event["used"]
                self.peak_gpu_memory = max(event["used"], self.peak_gpu_memory or 0)
            case "others_gpu_memory":
                self.others_gpu_memory = event["by_card"]

    def _take_news_of_sender(self, event: Event) -> None:
        pid = event["pid"]  # looked up only where it matters, since that adds it to the table
        match event["event"]:
            case "exit":
                self._processes[pid].exit_error = _error(event)
            case "context":
                self._processes[pid].took_context = True
                self._processes[pid].context_gpu = event["gpu"]
                self._processes[pid].context_stack = event["stack"]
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

    def _take_news_of_others(self, event: Event) -> None:
        match event["event"]:
            case "worker":
                self._processes[event["child"]].role = event["role"]
                self._processes[event["child"]].parent = event["pid"]
            case "sent":
                for target in event["targets"]:
                    self._processes[target].receive(event["signal"], event["at"])
            case "unread":
                self._processes[event["child"]].unnoticed = True
            case "ended":
                self._processes[event["child"]].end(event["status"], event["at"])


def _error(event: Event) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key != "event"}

"""Decides when a workload that is still running has had enough time."""

import time
from typing import Any

from rlmatrix_harness.procfs import Status
from rlmatrix_harness.supervisor.journal import Journal
from rlmatrix_harness.supervisor.processes import ProcessTable
from rlmatrix_harness.supervisor.stalls import StallWatch

_TIME_TO_IMPORT = 60  # more than a test has, for a suite that has not got to its tests
_TIME_TO_EXIT = 8  # for a script that has raised, and for its workers to tell their part


class Patience:
    def __init__(self, request: dict[str, Any], journal: Journal, processes: ProcessTable) -> None:
        self._request, self._journal, self._processes = request, journal, processes
        self._stalls = StallWatch(request["stall"], request.get("spin"))
        self._stalls_after_error = StallWatch(request["stall"] / 4)  # little is left to learn
        self._progressed_at = self._test_began = 0.0
        self._signs_of_progress = self._tests_seen = 0
        self._was_well_at = 0.0

    def reason_to_stop(
        self, now: float, alive: list[Status], top: int, seconds_owed: float
    ) -> dict[str, Any] | None:
        """The evidence's `stopped`, or None while the workload may go on."""
        journal = self._journal
        if journal.signs_of_progress != self._signs_of_progress:
            self._signs_of_progress, self._progressed_at = journal.signs_of_progress, now
        stalls = self._stalls_after_error if self._has_failed() else self._stalls
        stalled = stalls.is_stalled(now, self._progressed_at, alive)
        timeout = self._deadline(now) + seconds_owed
        if self._only_waits_at_exit(now, alive, top):
            stalled = True
        elif journal.reports_progress:
            # Only more time tells a silence at the deadline from a stall, so it gets that time.
            stalled |= now > timeout and now - self._progressed_at > stalls.longest_silence
            if not stalled and self._progressed_at <= timeout:
                return None
        elif now <= timeout:
            return None
        for pid in stalls.busy():
            self._processes[pid].was_busy = True
        phases, living = journal.phases, {each.pid for each in alive}
        workers_phase = next((phases[pid] for pid in reversed(phases) if pid in living), None)
        return {
            "at": time.monotonic(),
            "stalled": stalled,
            "reports_progress": journal.reports_progress,
            "silent_for": now - self._progressed_at,
            "phase": phases.get(top, workers_phase),
        }

    def _only_waits_at_exit(self, now: float, alive: list[Status], top: int) -> bool:
        """Whether the script has raised, so that its verdict stands, and does nothing more."""
        is_busy = any(process.pid == top and process.state in "RD" for process in alive)
        if top not in self._journal.raised:
            self._was_well_at = now
        return now - self._was_well_at > _TIME_TO_EXIT and not is_busy

    def _deadline(self, now: float) -> float:
        if not (suite := self._request.get("suite")):
            return float(self._request["timeout"])
        tests = self._journal.tests
        if tests.changes != self._tests_seen:
            self._tests_seen, self._test_began = tests.changes, now
        return float(self._test_began + suite["timeout"] + _TIME_TO_IMPORT * (not tests.collected))

    def _has_failed(self) -> bool:
        """Not counting a program that the workload ran, nor an exception that a signal caused."""
        errors = [] if self._request.get("is_brief") else self._journal.errors
        return any(self._processes[each["pid"]].role and not each["signal"] for each in errors)

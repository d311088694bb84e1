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
    """Holds one session to its deadline, and to the silence that it is allowed."""

    def __init__(self, request: dict[str, Any], journal: Journal, processes: ProcessTable) -> None:
        self._request = request
        self._journal = journal
        self._processes = processes
        self._stalls = StallWatch(request["stall"], request.get("spin"))
        self._stalls_after_error = StallWatch(request["stall"] / 4)  # little is left to learn
        self._signs_of_progress = 0
        self._progressed_at = 0.0
        self._test_changes = 0
        self._test_began = 0.0
        self._was_well_at = 0.0

    def reason_to_stop(
        self, now: float, alive: list[Status], top: int, seconds_owed: float
    ) -> dict[str, Any] | None:
        """Return the evidence's `stopped`, or None while the workload may go on."""
        journal = self._journal
        if journal.signs_of_progress != self._signs_of_progress:
            self._signs_of_progress = journal.signs_of_progress
            self._progressed_at = now
        silent_for = now - self._progressed_at
        stalls = self._stalls_after_error if self._has_failed() else self._stalls
        stalled = stalls.is_stalled(now, self._progressed_at, alive)
        deadline = self._deadline(now) + seconds_owed
        if self._only_waits_at_exit(now, alive, top):
            stalled = True
        elif journal.reports_progress:
            # Only more time tells a silence at the deadline from a stall, so it gets that time.
            if now > deadline and silent_for > stalls.longest_silence:
                stalled = True
            if not stalled and self._progressed_at <= deadline:
                return None
        elif now <= deadline:
            return None
        for pid in stalls.busy():
            self._processes[pid].was_busy = True
        return {
            "at": time.monotonic(),
            "stalled": stalled,
            "reports_progress": journal.reports_progress,
            "silent_for": silent_for,
            "phase": self._phase(alive, top),
        }

    def _phase(self, alive: list[Status], top: int) -> str | None:
        """Return the top process's phase, or else the latest of another that is still alive."""
        phases = self._journal.phases
        if top in phases:
            return phases[top]
        living = {process.pid for process in alive}
        for pid in reversed(phases):
            if pid in living:
                return phases[pid]
        return None

    def _only_waits_at_exit(self, now: float, alive: list[Status], top: int) -> bool:
        """Return whether the script raised, so that its verdict stands, and does nothing more."""
        is_busy = any(process.pid == top and process.state in "RD" for process in alive)
        if top not in self._journal.raised:
            self._was_well_at = now
        return now - self._was_well_at > _TIME_TO_EXIT and not is_busy

    def _deadline(self, now: float) -> float:
        """Return when the time is up for the workload, or in a suite for the running test."""
        suite = self._request.get("suite")
        if not suite:
            return float(self._request["timeout"])
        tests = self._journal.tests
        if tests.changes != self._test_changes:
            self._test_changes = tests.changes
            self._test_began = now
        deadline = self._test_began + float(suite["timeout"])
        if not tests.collected:
            deadline += _TIME_TO_IMPORT
        return deadline

    def _has_failed(self) -> bool:
        """Return whether a process of the workload has raised. A brief one is never said to have.

        A program that the workload ran does not count, nor an exception that a signal caused.
        """
        if self._request.get("is_brief"):
            return False
        return any(
            self._processes[error["pid"]].role and not error["signal"]
            for error in self._journal.errors
        )

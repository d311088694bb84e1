"""What happened during each test of one pytest session."""

from typing import Any

Event = dict[str, Any]
_MOST_ERRORS = 5


class TestLog:
    """A record for each test that has begun, and for each file while it was imported."""

    def __init__(self) -> None:
        self.runs: list[Event] = []
        self.collected: list[str] = []
        self.changes = 0  # each starts the clock anew
        self.running: Event | None = None

    @property
    def is_cut_short(self) -> bool:
        return self.running is not None

    def to_skip(self, done: list[str]) -> list[str]:
        """Return the tests that another session must skip besides `done`.

        The list is empty if there is to be no other session.
        """
        if not self.running or self.running["name"] in done:
            return []
        return [run["name"] for run in self.runs if "status" in run or run is self.running]

    def take(self, event: Event) -> bool:
        """Record an event if it is a test's, and not the session's. Return whether it was."""
        match event["event"]:
            case "test":
                self.running = self._add_run(event)
            case "between_tests":
                if self.running:
                    self.running["ended"] = event["at"]
                self.running = None
            case "test_ended":
                self._end(event)
            case "collected":
                self.collected = event["tests"]
            case "error" if self.running:
                if len(self.running["errors"]) < _MOST_ERRORS and not event["ignored"]:
                    self.running["errors"].append(event)
                return True
            case "not_run" if self.running:
                self.running.setdefault("not_run", event["reason"])
                return True
            case _:
                return False
        self.changes += 1
        return True

    def _add_run(self, event: Event) -> Event:
        run = {"name": event["name"], "at": event["at"], "errors": []}
        self.runs.append(run)
        return run

    def _latest_run(self, name: str) -> Event | None:
        for run in reversed(self.runs):
            if run["name"] == name:
                return run
        return None

    def _end(self, event: Event) -> None:
        # A class or a folder that could not be collected has not begun.
        run = self._latest_run(event["name"]) or self._add_run(event)
        run["status"] = event["status"]
        if event["error"]:
            run["errors"].append({"pid": event["pid"], "at": event["at"], **event["error"]})
        else:
            run["errors"] = []  # what its workers raised did not fail it
        run.setdefault("ended", event["at"])
        self.running = None

    def as_evidence(self, started: float) -> list[Event]:
        """Return the records, with their times counted from `started`."""
        records = []
        for run in self.runs:
            record = _with_times_since(started, run)
            record["errors"] = [_with_times_since(started, error) for error in run["errors"]]
            records.append(record)
        return records


def _with_times_since(started: float, record: Event) -> Event:
    copy = dict(record)
    for key in ("at", "ended"):
        if key in copy:
            copy[key] -= started
    return copy

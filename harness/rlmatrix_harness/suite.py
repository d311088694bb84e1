"""The pytest plugin that tells the supervisor which test is running, and how each one ended."""

import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from rlmatrix_harness import events
from rlmatrix_harness.hooks.errors import described

_LONGEST_REPORT = 8000
Wrapper = Generator[None, Any, None]


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Wrapper:
    """Turn xdist off, and report a conftest.py that cannot be imported as a failed test."""
    # With tests side by side, nothing could tell whose worker had crashed.
    if early_config.pluginmanager.hasplugin("xdist"):
        end_of_options = args.index("--") if "--" in args else len(args)
        args.insert(end_of_options, "--numprocesses=0")
    outcome = yield
    if not outcome.excinfo or "RLMATRIX_SUITE" not in os.environ:
        return
    _, failure, _ = outcome.excinfo
    if path := getattr(failure, "path", None):
        error = described(failure.__cause__ or failure)
        events.emit("test_ended", name=os.path.relpath(path), status="failed", error=error)


def pytest_configure(config: pytest.Config) -> None:
    if path := os.environ.pop("RLMATRIX_SUITE", None):  # a pytest that a test starts has none
        config.option.continue_on_collection_errors = True
        selection = json.loads(Path(path).read_text())
        config.pluginmanager.register(_Reporter(config, selection["only"], selection["done"]))


class _Reporter:
    """Reports the start and the end of each test. A file counts as a test while it is imported.

    `only` is the one test to run, if any. `done` has the tests of earlier sessions, to leave out.
    """

    def __init__(self, config: pytest.Config, only: str | None, done: list[str]) -> None:
        self._root = config.rootpath
        self._working_folder = config.invocation_params.dir
        self._done = set(done)
        self._pid = os.getpid()
        self._status = "pass"
        self._error: dict[str, object] | None = None
        arguments = [only] if only else config.args
        config.args = [self._collectable(argument) for argument in arguments]

    def _collectable(self, argument: str) -> str:
        """Return the argument, or just its file if that is done and so has no tests to be named."""
        file, _, _ = argument.partition("::")
        return file if file in self._done else argument

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> object:
        if self._name(collector.nodeid) in self._done:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self._begin(collector.nodeid)
        self._error = None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.nodeid and not report.passed:
            self._take(report)
            self._end(report.nodeid)

    @pytest.hookimpl(hookwrapper=True, specname="pytest_make_collect_report")
    def pytest_leave_the_file(self) -> Wrapper:
        outcome = yield
        if not outcome.excinfo:
            self._emit("between_tests")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        yield
        items[:] = [item for item in items if self._name(item.nodeid) not in self._done]
        self._emit("collected", tests=[self._name(item.nodeid) for item in items])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self._begin(item.nodeid)
        outcome = yield
        if outcome.excinfo:
            error_type, error, _ = outcome.excinfo
            if error_type is not item.session.Failed:
                self._status = "failed"
                self._error = described(error)
        self._end(item.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._take(report)

    def pytest_exception_interact(self, call: pytest.CallInfo[object]) -> None:
        """Keep the test's first exception, in place of a report's mere text."""
        has_an_exception = self._error and "types" in self._error
        if not call.excinfo or has_an_exception:
            return
        error = call.excinfo.value
        if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
            error = error.__cause__
        self._error = described(error)

    def _name(self, node: str) -> str:
        """Return a node's name as pytest's command line takes it, wherever the root is."""
        path, colons, within = node.partition("::")
        return f"{os.path.relpath(self._root / path, self._working_folder)}{colons}{within}"

    def _take(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        """Update the running test's status from the report of one of its stages."""
        is_of_a_subtest = hasattr(report, "context")
        if str(report.outcome) == "rerun":  # pytest-rerunfailures
            self._reset()
        elif report.failed:
            self._status = "failed"
            text = report.longreprtext[:_LONGEST_REPORT]  # all that there is, without an exception
            self._error = self._error or {"text": f"AssertionError: {text}"}
        elif report.skipped and self._status != "failed" and not is_of_a_subtest:
            self._status = "skipped"

    def _reset(self) -> None:
        self._status = "pass"
        self._error = None

    def _begin(self, node: str) -> None:
        self._reset()
        self._emit("test", name=self._name(node))

    def _end(self, node: str) -> None:
        error = self._error if self._status == "failed" else None
        self._emit("test_ended", name=self._name(node), status=self._status, error=error)
        self._status = "pass"

    def _emit(self, event: str, **fields: object) -> None:
        if os.getpid() == self._pid:  # and not a child that a test has forked
            events.emit(event, **fields)

"""Which part a bisection follows of a workload with many failures: one case, or one test."""

import contextlib
from dataclasses import replace

from rlmatrix.investigate.bisect.prober import Prober, Release
from rlmatrix.model.errors import BadInput, CannotRun
from rlmatrix.outcome.signature import parts_of
from rlmatrix.plan import bugs
from rlmatrix.plan.plan import Plan
from rlmatrix.results import folders
from rlmatrix.results.cells import CellResult, Failure, cells_of, with_signature
from rlmatrix.run.context import Run
from rlmatrix.system import harness, progress

_MOST_LISTED = 20


def narrow_to_a_finding(run: Run, bad_end: Release, signature: str | None) -> Plan:
    """Return the run's plan, with `stress` cut down to the smallest case of one finding."""
    if not signature:
        raise BadInput("`stress` has many findings; say which to follow with --signature")
    case = _smallest_case(run, _copy_of(bad_end), signature)
    return replace(run.plan, scenarios=[run.plan.scenarios[0].with_case(case)])


def choose_failing_test(run: Run, bad_end: Release, text: str | None) -> str | None:
    """Return the test to follow: the one that fails at the bad end with `text` in its signature.

    Returns None for a failure outside the tests. The whole suite runs, since a test may need
    others.
    """
    failures = _run_until_it_fails(run, _copy_of(bad_end), text or "")
    if failures is None:
        return None  # the search will say why
    tests = list(dict.fromkeys(failure.test for failure in failures))
    if text in tests:
        chosen = text
    elif len(tests) == 1:
        chosen = tests[0]
    else:
        cause = "several tests fail" if tests else "no such test failed"
        listed = "".join(f"\n  {test}" for test in tests[:_MOST_LISTED] if test)
        raise BadInput(f"{cause} at the bad end; name one with --signature or --test{listed}")
    if chosen:
        progress.say(f"following {chosen}; `--test` would run it alone, which is faster")
    return chosen


def _copy_of(release: Release) -> Release:
    """Return a release whose stacks a prober may use up, leaving the search its own."""
    return replace(release, untried=list(release.untried))


def _run_until_it_fails(run: Run, release: Release, text: str) -> list[Failure] | None:
    """Run up to the scenario's number of trials, and return the failures that have this text.

    Returns None if the release gives no verdict.
    """
    prober = Prober(run, [release], signature=None)
    for count in range(1, run.plan.scenarios[0].trials + 1):
        result = prober.result(release)
        if not result or len(result.trials) < count:
            prober.run_trial(0)
            result = prober.result(release)
        if not result or not result.trials:
            return None
        failures = [failure for failure in result.failures if text in failure.signature]
        if failures:
            return failures
    return []


def _smallest_case(run: Run, bad_end: Release, text: str) -> str:
    """Return, in words, the case of the finding that has this text in its signature."""
    stored_cells = cells_of([*run.recorder.everything(), *folders.known_results([])])
    failures = _failures_with_findings(stored_cells)
    is_stored = any(text in failure.signature for failure in failures)
    if bugs.with_signature(text) or not is_stored:
        _, case = parts_of(text)  # a whole signature has its case in it
        if case:
            with contextlib.suppress(ValueError):
                return harness.checked_case(case)
        failures = _look_for_findings(run, bad_end)
    finding = with_signature(failures, text)[0].finding
    assert finding
    return harness.case_in_words(finding.case)


def _look_for_findings(run: Run, release: Release) -> list[Failure]:
    progress.say(f"no stored finding has that signature, so the cases run on {release.version}")
    prober = Prober(run, [release], signature=None)
    prober.run_trial(0, count=run.plan.scenarios[0].trials)
    result = prober.result(release)
    if not result:
        raise CannotRun(f"{release.version} cannot run: {release.obstacle}")
    return _failures_with_findings([result])


def _failures_with_findings(cells: list[CellResult]) -> list[Failure]:
    return [failure for cell in cells for failure in cell.failures if failure.finding]

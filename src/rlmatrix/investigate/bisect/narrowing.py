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


def following_a_finding(run: Run, bad_end: Release, signature: str | None) -> Plan:
    if not signature:
        raise BadInput("`stress` has many findings; say which to follow with --signature")
    case = _smallest_case(run, replace(bad_end, untried=[*bad_end.untried]), signature)
    return replace(run.plan, scenarios=[run.plan.scenarios[0].with_case(case)])


def failing_test(run: Run, bad_end: Release, text: str | None) -> str | None:
    """None for a failure outside the tests. The whole suite runs, since a test may need others."""
    bad_end = replace(bad_end, untried=[*bad_end.untried])
    prober, found = Prober(run, [bad_end], None), list[Failure]()
    for count in range(1, run.plan.scenarios[0].trials + 1):
        if not (result := prober.result(bad_end)) or len(result.trials) < count:
            prober.run_trial(0)
        if not (result := prober.result(bad_end)) or not result.trials:
            return None  # the search will say why
        if found := [each for each in result.failures if (text or "") in each.signature]:
            break
    tests = [*dict.fromkeys(each.test for each in found)]
    if len(tests) == 1 or text in tests:
        if test := text if text in tests else tests[0]:
            progress.say(f"following {test}; `--test` would run it alone, which is faster")
        return test
    cause = "several tests fail" if tests else "no such test failed"
    listed = [f"\n  {each}" for each in tests[:_MOST_LISTED] if each]
    raise BadInput(
        "".join([f"{cause} at the bad end; name one with --signature or --test", *listed])
    )


def _smallest_case(run: Run, bad_end: Release, text: str) -> str:
    failures = _findings(cells_of([*run.recorder.everything(), *folders.known_results([])]))
    if bugs.with_signature(text) or not any(text in each.signature for each in failures):
        if words := parts_of(text)[1]:  # a whole signature has its case in it
            with contextlib.suppress(ValueError):
                return harness.checked_case(words)
        failures = _found_on(run, bad_end)
    finding = with_signature(failures, text)[0].finding
    assert finding
    return harness.case_in_words(finding.case)


def _found_on(run: Run, release: Release) -> list[Failure]:
    progress.say(f"no stored finding has that signature, so the cases run on {release.version}")
    prober = Prober(run, [release], None)
    prober.run_trial(0, run.plan.scenarios[0].trials)
    if not (result := prober.result(release)):
        raise CannotRun(f"{release.version} cannot run: {release.obstacle}")
    return _findings([result])


def _findings(cells: list[CellResult]) -> list[Failure]:
    return [each for cell in cells for each in cell.failures if each.finding]

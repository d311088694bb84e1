"""Takes a bisection from its two ends to its conclusion, through releases or through commits."""

import difflib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rlmatrix.investigate.bisect import releases
from rlmatrix.investigate.bisect.commits import UPSTREAM, Commit, History
from rlmatrix.investigate.bisect.conclusion import Conclusion, Tried
from rlmatrix.investigate.bisect.narrowing import choose_failing_test, narrow_to_a_finding
from rlmatrix.investigate.bisect.prober import Prober, Release
from rlmatrix.investigate.bisect.search import search
from rlmatrix.matrix import values
from rlmatrix.matrix.load import NO_MATRIX, MatrixFile
from rlmatrix.model.errors import BadInput
from rlmatrix.model.stack import CORE_PACKAGES, Stack
from rlmatrix.model.text import plural
from rlmatrix.outcome.signature import parts_of
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.selection import KEYS, Selection, key_of, parse_only
from rlmatrix.run.context import Run, open_run
from rlmatrix.run.options import Options
from rlmatrix.system import logs, progress


@dataclass(frozen=True)
class Query:
    """What to search and when to stop. Each field is the option of `bisect` with that name."""

    axis: str
    good: str
    bad: str
    signature: str | None
    confidence: float
    max_trials: int
    repo: str | None = None


def bisect(source: MatrixFile, selection: Selection, query: Query, options: Options) -> Conclusion:
    """Find the release that introduced or fixed a failure, or with a repository the commit."""
    if query.repo:
        return _bisect_commits(source, selection, query, options)
    return _bisect_releases(source, selection, query, options)


def _bisect_releases(
    source: MatrixFile, selection: Selection, query: Query, options: Options
) -> Conclusion:
    axis = query.axis
    good, bad = _parse_ends(query)
    plan, held = _plan(source, selection, axis, (good, bad))
    with logs.step(f"listing the releases of {axis}"):
        versions = releases.between(axis, good, bad, held.python)
    progress.say(f"{plural(len(versions), 'release')} of {axis}: {', '.join(versions)}")
    candidates = [
        Release(version, releases.stacks_for(axis, version, held)) for version in versions
    ]
    for release in candidates:
        if axis != "torch" and release.untried and release.untried[0].torch != held.torch:
            progress.say(f"{release.version} cannot have torch {held.torch}: {release.untried[0]}")
    with open_run(plan, options) as run:
        conclusion = _search_among(run, candidates, query)
    if axis not in UPSTREAM or not conclusion.is_found:
        return conclusion
    command = _command_for_commits(conclusion, selection, query, options)
    return replace(conclusion, next_command=command)


def _bisect_commits(
    source: MatrixFile, selection: Selection, query: Query, options: Options
) -> Conclusion:
    axis = query.axis
    if axis not in UPSTREAM:
        raise BadInput(f"--repo is for --axis {' or '.join(UPSTREAM)}")
    history = History(query.repo or "")
    with logs.step("reading the repository"):
        good = history.resolve(query.good)
        bad = history.resolve(query.bad)
        main_line = history.between(good, bad)
    series_of_ends = [series for series in map(history.series_of, (good, bad)) if series]
    ends = (series_of_ends[0], series_of_ends[-1]) if series_of_ends else ("0.0", "0.0")
    plan, held = _plan(source, selection, axis, ends)

    def search_commits(run: Run, commits: Sequence[Commit]) -> Conclusion:
        progress.say(f"{plural(len(commits), 'commit')} of {axis}")
        candidates = [
            Release(commit.id, history.stacks_for(axis, commit, held, series_of_ends), commit)
            for commit in commits
        ]
        return _search_among(run, candidates, query)

    with open_run(plan, options) as run:
        conclusion = search_commits(run, main_line)
        # If the culprit is a merge, its branch has the commit that really did it.
        while conclusion.merged_branch:
            good, bad = conclusion.merged_branch
            within_branch = search_commits(run, history.between(good, bad))
            if not within_branch.is_found:
                break
            conclusion = within_branch
    return conclusion


def _search_among(run: Run, candidates: Sequence[Release], query: Query) -> Conclusion:
    """Search these releases or commits, which go from the good end to the bad one."""
    scenario = run.plan.scenarios[0]
    bad_end = candidates[-1]
    if scenario.is_search:
        run.plan = narrow_to_a_finding(run, bad_end, query.signature)
    test = choose_failing_test(run, bad_end, query.signature) if scenario.is_whole_suite else None
    prober = Prober(run, candidates, query.signature, test)
    answer = search(prober.tallies, prober.run_trial, query.confidence, query.max_trials)
    tried = [
        Tried(release.version, tally, prober.result(release), release.obstacle, release.commit)
        for release, tally in zip(candidates, prober.tallies(), strict=True)
    ]
    followed = prober.followed
    return Conclusion(query.axis, followed.signature, tried, answer, followed.renamed)


def _command_for_commits(
    conclusion: Conclusion, selection: Selection, query: Query, options: Options
) -> str:
    """Return the command that goes on from the release that was found to its commit."""
    good, bad = conclusion.neighbours
    newer = good if conclusion.change == "fixed" else bad
    assert newer.cell
    setup = newer.cell.setup
    words = ["rlmatrix", "bisect", *setup.asked_by]
    words += ["--axis", query.axis, "--repo", UPSTREAM[query.axis]]
    words += ["--good", f"v{good.version}", "--bad", f"v{bad.version}"]

    held = {name: version for name, version in setup.stack.items() if name not in UPSTREAM}
    for name, version in held.items():
        words += ["--only", f"{name}={version}"]
    for option in selection.only:
        if key_of(option) not in held:
            words += ["--only", option]

    what_failed, _ = parts_of(conclusion.signature or "")
    values_by_flag = {
        "--test": setup.settings.get("test"),
        # Or a commit that fails for want of a newer tensordict could set the failure to follow.
        "--signature": query.signature or what_failed,
        "--engine": None if options.engine == "auto" else options.engine,
        "--gpu": None if options.gpu == "auto" else options.gpu,
    }
    for flag, value in values_by_flag.items():
        if value:
            words += [flag, value]
    if selection.arguments:
        words += ["--", *selection.arguments]
    return shlex.join(words)


def _parse_ends(query: Query) -> tuple[str, str]:
    """Return the good and the bad end as versions."""
    parse = values.version if query.axis in CORE_PACKAGES else values.package_release
    try:
        return parse(query.good), parse(query.bad)
    except ValueError as error:
        raise BadInput(
            f"--good and --bad each take a release, or with --repo a ref; {error}"
        ) from None


def _plan(
    source: MatrixFile, selection: Selection, axis: str, ends: tuple[str, str]
) -> tuple[Plan, Stack]:
    """Return the plan of the one workload, and the stack to hold still."""
    # Any package can be held, but a near miss of another key is more likely a slip.
    other_packages = [
        key
        for key in map(key_of, selection.only)
        if not difflib.get_close_matches(key, KEYS, cutoff=0.8)
    ]
    only = parse_only(selection.only, [*source.matrix.packages, *other_packages])
    names_a_workload = selection.script or selection.scenarios or (only and only.scenario)
    if not names_a_workload:
        raise BadInput("give one workload: a SCRIPT, or --scenario NAME")
    matrix = None if source is NO_MATRIX else source.matrix
    held = releases.held_stack(axis, ends, only, matrix)
    not_of_stacks = [
        option for option in selection.only if key_of(option) in ("driver", "scenario")
    ]
    plan = make_plan(source, replace(selection, only=not_of_stacks), held)
    if len(plan.scenarios) > 1:
        names = ", ".join(scenario.name for scenario in plan.scenarios)
        raise BadInput(
            f"give one workload, with --only scenario=NAME; these are asked for: {names}"
        )
    return plan, held

"""The tasks of one batch, and what a lane makes of each. Known bugs come before the cases."""

from typing import Any

from rlmatrix_harness.stress.case import Case, from_words, valid
from rlmatrix_harness.stress.draw import draw
from rlmatrix_harness.stress.probe import Probe
from rlmatrix_harness.stress.search import Result, Search

Job = dict[str, Any]  # what the host asks of a batch
Task = dict[str, Any]  # a case's "number", or a known bug's "probe"
_FITNESS = from_words("users_env, subject=fitness")


def over_users_env(case: Case, asked_as: int | str) -> Case:
    """Return as much of a case as suits a user's env. Case 0 looks at that env itself.

    `asked_as` is the case's number if it was drawn, or else its words.
    """
    if asked_as == 0:
        return _FITNESS
    fitted = valid({**case.options, "users_env": True}, case.calls)
    if isinstance(asked_as, str):
        return fitted
    return fitted.with_call("next")


def look_for(asked: dict[str, Any], search: Search) -> bool:
    """Run a known bug's case, and return whether that is all there is to its task.

    Any other failure of the case must wait until all known bugs have run, so that it can be put
    down to one of those that this stack has.
    """
    probe = Probe(**asked)
    case, skipped = search.supported_part(from_words(probe.case))
    if skipped:
        return True
    return all(probe.is_shown_by(failure) for failure in search.look_for(case, probe))


def tasks_of(job: Job) -> list[Task]:
    probes = [{"number": 0, "probe": probe} for probe in job["probes"]]
    cases = [{"number": number} for number in job["numbers"]]
    return [*probes, *cases]


def carry_out(task: Task, job: Job, search: Search) -> Result:
    """Examine the task's case, as far as this stack supports it, and return its result."""
    probe = task.get("probe")
    words = probe["case"] if probe else job["case"]
    asked = from_words(words) if words else draw(task["number"])
    if job["users_env"]:
        asked = over_users_env(asked, words or task["number"])
        if asked != _FITNESS and not search.is_sound(_FITNESS):
            reason = "the env is not fit to judge by"
            return {**task, "case": asked.as_json(), "skipped": [], "refused": reason}
    case, skipped = search.supported_part(asked)
    result = {**task, "case": case.as_json(), "skipped": skipped}
    if skipped and words:  # what is left would not be the case that was asked for
        return {**result, "case": asked.as_json()}
    if probe:
        return result | search.examine_known(case, Probe(**probe))
    return result | search.examine(case, shrinks=not words and case != _FITNESS)

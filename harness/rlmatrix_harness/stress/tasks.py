"""The tasks of one batch, and what a lane makes of each. Known bugs come before the cases."""

from collections.abc import Callable
from typing import Any

from rlmatrix_harness.stress.case import Case, from_words
from rlmatrix_harness.stress.draw import draw
from rlmatrix_harness.stress.search import Result, Search

Job = dict[str, Any]
Task = dict[str, Any]  # a case's "number", or a known bug's "probe"
Supported = Callable[[Case], tuple[Case, list[str]]]


def look_for(probe: dict[str, Any], search: Search, supported_part: Supported) -> None:
    """Run a known bug's case. All of these come first, so that other failures can be put down to
    the bugs that this stack has."""
    case, skipped = supported_part(from_words(probe["case"]))
    if not skipped:
        search.look_for(case, probe["symptom"], probe["runs"])


def tasks_of(job: Job) -> list[Task]:
    probes = [{"number": 0, "probe": probe} for probe in job["probes"]]
    return [*probes, *({"number": number} for number in job["numbers"])]


def carry_out(task: Task, job: Job, search: Search, supported_part: Supported) -> Result:
    probe = task.get("probe")
    words = probe["case"] if probe else job["case"]
    asked = from_words(words) if words else draw(task["number"])
    case, skipped = supported_part(asked)
    result = {**task, "case": case.as_json(), "skipped": skipped}
    if skipped and words:  # what is left would not be the case that was asked for
        return {**result, "case": asked.as_json()}
    if probe:
        return result | search.examine_known(case, probe["symptom"], probe["style"])
    return result | search.examine(case, shrinks=not words)

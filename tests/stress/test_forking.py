"""Real processes under a case's own supervisor, on every kind of host."""

import json
from pathlib import Path
from unittest.mock import ANY

import pytest

from support.project import STAND_IN


@pytest.mark.stack
def test_a_forked_case_is_watched_as_a_trial_is(project, place):
    project.write("forking.py", Path(__file__).with_name("forking.py").read_text())
    place.set_up(project, STAND_IN)
    project.run(
        "run", "forking.py", "--no-trace", "--trials=1", "--gpu=simulated", *place.arguments
    )
    (evidence,) = project.evidence()
    found = json.loads(evidence["output"].splitlines()[-1])
    assert found["crashes"][0].startswith("SIGSEGV in ")
    assert found == {
        "passes": [True],
        "raises": ["KeyError in work", True],
        "crashes": [ANY, True],
        "waits": ["hang", True],
        "spins": ["hang", True],
        "fresh": ["KeyError in work", True],
    }

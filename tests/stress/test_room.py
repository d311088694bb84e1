"""Cases share a real card by the processes that each has."""

import multiprocessing

import pytest

from rlmatrix_harness.stress.case import from_words
from rlmatrix_harness.stress.room import Card, Room, processes_of


@pytest.mark.parametrize(
    ("words", "processes"),
    [
        ("plain", 1),
        ("env=parallel", 3),
        ("collector=sync", 3),
        ("collector=async, env=parallel", 7),
        ("collector=sync, workers=3, env=parallel", 10),
        ("collector=sync, workers=3, env=parallel, calls=next+beside", 19),
    ],
)
def test_a_case_counts_every_process_that_it_has_at_one_time(words, processes):
    assert processes_of(from_words(words)) == processes


def run_side_by_side(room, first, second):
    """Return whether the second case got its room while the first had its own."""
    context = multiprocessing.get_context("fork")
    has_room = context.Event()

    def take():
        with room.taken_for(from_words(second)):
            has_room.set()

    lane = context.Process(target=take)
    with room.taken_for(from_words(first)):
        lane.start()
        meanwhile = has_room.wait(2)
    assert has_room.wait(60)
    lane.join()
    return meanwhile


@pytest.mark.parametrize(
    ("first", "second", "fit"),
    [
        ("collector=sync", "collector=async", True),
        ("collector=async, env=parallel", "collector=sync", False),
        ("collector=sync, workers=3, env=parallel", "plain", False),  # more than the whole card
    ],
)
def test_a_case_waits_only_if_its_processes_do_not_fit(tmp_path, first, second, fit):
    room = Room(tmp_path / "room", [Card("GPU-1", 2**33)], places=8)
    assert run_side_by_side(room, first, second) == fit

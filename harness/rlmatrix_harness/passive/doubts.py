"""What is suspicious in a user's frames, and yet may be meant."""

from collections.abc import Iterator
from typing import Any

from rlmatrix_harness.passive.frames import ahead_of, observed_keys
from rlmatrix_harness.stress.fixtures.any_env import has_ended
from rlmatrix_harness.stress.fixtures.checks import Frame, Frames


def doubts_about(frames: Frames) -> Iterator[str]:
    """`frames` are those of a collector's first batches, in which each env keeps its row."""
    keys = observed_keys(frames)
    for key in keys:
        if _equals_its_successor(frames, key):
            yield (
                f"each {key} equals its successor under `next`, although it changes from step to "
                "step; the env may change it in place"
            )
    if any(map(_terminates_without_ending, frames)):
        yield "a frame is `terminated` but not `done`, so the env goes on without a reset"
    if _has_identical_envs(frames, keys):
        yield "two workers or envs give identical data; they may ignore their seeds, or have none"


def _terminates_without_ending(frame: Frame) -> bool:
    return frame.get(("next", "terminated")) == [True] and frame.get(("next", "done")) == [False]


def _equals_its_successor(frames: Frames, key: Any) -> bool:
    """Whether no step shows it changing, although it differs within an episode."""
    if any(frame[key] != frame[ahead_of(key)] for frame in frames):
        return False
    latest: dict[tuple[int, int], Frame] = {}
    for frame in frames:
        episode = frame["row"], frame["id"]
        before, latest[episode] = latest.get(episode), frame
        if before and not has_ended(before) and before[key] != frame[key]:
            return True
    return False


def _has_identical_envs(frames: Frames, keys: list[Any]) -> bool:
    """Whether two rows have the same first observations, where those differ between episodes.

    Envs that always begin alike, or that only count, are identical by design.
    """
    starts: dict[int, list[str]] = {}
    has_ended_in: dict[int, bool] = {}
    for frame in frames:
        if has_ended_in.get(frame["row"], frame["batch"] == 0):
            starts.setdefault(frame["row"], []).append(repr([frame[key] for key in keys]))
        has_ended_in[frame["row"]] = has_ended(frame)
    varied = [tuple(row) for row in starts.values() if len({*row}) > 1]
    return len({*varied}) < len(varied)

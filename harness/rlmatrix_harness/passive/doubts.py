"""What is suspicious in a user's frames, and yet may be meant."""

from collections.abc import Iterator
from typing import Any

from rlmatrix_harness.passive.frames import observed_keys, under_next
from rlmatrix_harness.stress.fixtures.any_env import has_ended
from rlmatrix_harness.stress.fixtures.checks import Frame, Frames


def doubts_about(frames: Frames) -> Iterator[str]:
    """Yield a sentence for each suspicious thing.

    `frames` are those of a collector's first batches, in which each env keeps its row.
    """
    keys = observed_keys(frames)
    for key in keys:
        if _equals_its_successor(frames, key):
            yield (
                f"each {key} equals its successor under `next`, although it changes from step to "
                "step; the env may change it in place"
            )
    if any(_terminates_without_ending(frame) for frame in frames):
        yield "a frame is `terminated` but not `done`, so the env goes on without a reset"
    if _has_identical_envs(frames, keys):
        yield "two workers or envs give identical data; they may ignore their seeds, or have none"


def _terminates_without_ending(frame: Frame) -> bool:
    return frame.get(("next", "terminated")) == [True] and frame.get(("next", "done")) == [False]


def _equals_its_successor(frames: Frames, key: Any) -> bool:
    """Return whether no step shows an entry changing, although it differs within an episode."""
    if any(frame[key] != frame[under_next(key)] for frame in frames):
        return False
    latest: dict[tuple[int, int], Frame] = {}
    for frame in frames:
        episode = frame["row"], frame["id"]
        before = latest.get(episode)
        latest[episode] = frame
        if before and not has_ended(before) and before[key] != frame[key]:
            return True
    return False


def _has_identical_envs(frames: Frames, keys: list[Any]) -> bool:
    """Return whether two rows have the same first observations, episode for episode.

    Only rows in which those differ between episodes count. Envs that always begin alike, or that
    only count, are identical by design.
    """
    starts_by_row: dict[int, list[str]] = {}
    has_just_ended: dict[int, bool] = {}
    for frame in frames:
        row = frame["row"]
        begins_an_episode = has_just_ended.get(row, frame["batch"] == 0)
        if begins_an_episode:
            observation = repr([frame[key] for key in keys])
            starts_by_row.setdefault(row, []).append(observation)
        has_just_ended[row] = has_ended(frame)
    varied_rows = [tuple(starts) for starts in starts_by_row.values() if len(set(starts)) > 1]
    return len(set(varied_rows)) < len(varied_rows)

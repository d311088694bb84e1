"""What is suspicious in a user's frames, and yet may be meant."""

from collections.abc import Iterator
from typing import Any

from rlmatrix_harness.passive.frames import ahead_of, observed_keys
from rlmatrix_harness.stress.fixtures.any_env import has_ended, successive
from rlmatrix_harness.stress.fixtures.checks import Frames

_FEWEST_CHANGES = 3


def doubts_about(frames: Frames, *, has_a_row_for_each_env: bool) -> Iterator[str]:
    """`frames` are those of a collector's first batches."""
    keys = observed_keys(frames)
    for key in keys:
        if _equals_its_successor(frames, key):
            yield (
                f"each {key} equals its successor under `next`, although it changes from step to "
                "step; the env may change it in place"
            )
    if has_a_row_for_each_env and _has_identical_envs(frames, keys):
        yield "two workers or envs give identical data; they may ignore their seeds, or have none"


def _equals_its_successor(frames: Frames, key: Any) -> bool:
    pairs = [(frame, after) for frame, after in successive(frames) if not has_ended(frame)]
    changes = sum(frame[key] != after[key] for frame, after in pairs)
    return changes >= _FEWEST_CHANGES and all(f[key] == f[ahead_of(key)] for f in frames)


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

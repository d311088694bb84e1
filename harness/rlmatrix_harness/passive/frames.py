"""Reads a user's batch into the frames that the checks take, at a bounded cost."""

import math
import zlib
from typing import Any

import torch
from tensordict import TensorDict

from rlmatrix_harness.stress.fixtures.checks import Frames

MOST_VALUES = 16  # of an entry in one frame
_MOST_FRAMES = 2000
_FEWEST_STEPS = 8  # of a row, if it is as long
_IDS = ("collector", "traj_ids")
_MASK = ("collector", "mask")
_NOT_OBSERVATIONS = ("done", "terminated", "truncated", "is_init", "reward")


def is_on_a_gpu(batch: TensorDict) -> bool:
    return any(leaf.is_cuda for leaf in _leaves(batch).values())


def _leaves(batch: TensorDict) -> dict[Any, torch.Tensor]:
    items = batch.items(include_nested=True, leaves_only=True)
    return {key: leaf for key, leaf in items if type(leaf) is torch.Tensor and leaf.numel()}


def frames_of(batch: TensorDict, number: int) -> Frames:
    """Return the first frames of its first rows, with values from all over each large entry."""
    length = batch.shape[-1]
    all_rows = batch.numel() // length
    rows = min(all_rows, _MOST_FRAMES // min(length, _FEWEST_STEPS))
    steps = min(length, _MOST_FRAMES // rows)
    columns = {}
    for key, leaf in _leaves(batch).items():
        values = leaf.detach().reshape(all_rows, length, -1)
        stride = math.ceil(values.shape[-1] / MOST_VALUES)
        columns[key] = values[:rows, :steps, ::stride].flatten(0, 1).tolist()
    if not columns:
        return []
    frames = []
    for position in range(rows * steps):
        frame: dict[Any, Any] = {key: column[position] for key, column in columns.items()}
        row, step = divmod(position, steps)
        frame.update(batch=number, row=row, index=row * length + step)
        frame["id"] = frame.get(_IDS, [0])[0]
        is_padding = not frame.get(_MASK, [True])[0] or frame["id"] < 0
        if not is_padding:
            frames.append(frame)
    return frames


def has_ids(frames: Frames) -> bool:
    """Return whether the frames say which trajectory each belongs to."""
    return bool(frames) and _IDS in frames[0]


def under_next(key: Any) -> tuple[str, ...]:
    """Return the key of the same entry after the step."""
    return ("next", *_as_tuple(key))


def _as_tuple(key: Any) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else tuple(key)


def _keys_of_entries(frames: Frames) -> list[Any]:
    """Return the batch's own keys, without those that `frames_of` adds."""
    return [key for key, value in frames[0].items() if isinstance(value, list)]


def observed_keys(frames: Frames) -> list[Any]:
    """Return the entries that a frame has both for its start and under "next", but for flags."""
    return [
        key
        for key in _keys_of_entries(frames)
        if under_next(key) in frames[0] and _as_tuple(key)[-1] not in _NOT_OBSERVATIONS
    ]


def digests_of(frames: Frames) -> dict[str, str]:
    """Return a checksum for each entry, by which two runs can be compared."""
    digests = {}
    for key in _keys_of_entries(frames):
        values = [frame[key] for frame in frames]
        checksum = zlib.crc32(repr(values).encode())
        digests[".".join(_as_tuple(key))] = f"{checksum:08x}"
    return digests

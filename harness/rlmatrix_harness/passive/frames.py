"""Reads a user's batch into the frames that the checks take, at a bounded cost."""

import math
import zlib
from typing import Any

import torch
from tensordict import TensorDict

from rlmatrix_harness.stress.fixtures.checks import Frames

MOST_VALUES = 16  # of an entry in one frame
_MOST_FRAMES = 2000
_IDS, _MASK = ("collector", "traj_ids"), ("collector", "mask")


def is_on_a_gpu(batch: TensorDict) -> bool:
    return any(leaf.is_cuda for leaf in _leaves(batch).values())


def _leaves(batch: TensorDict) -> dict[Any, torch.Tensor]:
    items = batch.items(True, True)
    return {key: leaf for key, leaf in items if type(leaf) is torch.Tensor and leaf.numel()}


def frames_of(batch: TensorDict, number: int) -> Frames:
    """Return the first frames of its first rows, with values from all over each large entry."""
    length = batch.shape[-1]
    rows = min(batch.numel() // length, _MOST_FRAMES // min(length, 8))
    steps = min(length, _MOST_FRAMES // rows)
    columns = {}
    for key, leaf in _leaves(batch).items():
        values = leaf.detach().reshape(batch.numel() // length, length, -1)
        stride = math.ceil(values.shape[-1] / MOST_VALUES)
        columns[key] = values[:rows, :steps, ::stride].flatten(0, 1).tolist()
    frames = []
    for place, entries in enumerate(zip(*columns.values(), strict=True)):
        frame: dict[Any, Any] = dict(zip(columns, entries, strict=True))
        row, step = divmod(place, steps)
        frame.update(batch=number, row=row, index=row * length + step)
        frame["id"] = frame.get(_IDS, [0])[0]
        if frame.get(_MASK, [True])[0] and frame["id"] >= 0:  # the rest is padding
            frames.append(frame)
    return frames


def has_ids(frames: Frames) -> bool:
    return bool(frames) and _IDS in frames[0]


def ahead_of(key: Any) -> tuple[str, ...]:
    return ("next", key) if isinstance(key, str) else ("next", *key)


def observed_keys(frames: Frames) -> list[Any]:
    """Return the entries that a frame has both for its start and under "next", but for flags."""
    frame = frames[0]
    keys = [key for key, value in frame.items() if isinstance(value, list)]
    others = ("done", "terminated", "truncated", "is_init", "reward")
    return [key for key in keys if ahead_of(key) in frame and ahead_of(key)[-1] not in others]


def digests_of(frames: Frames) -> dict[str, str]:
    """Return a checksum for each entry, by which two runs can be compared."""
    keys = [key for key, value in frames[0].items() if isinstance(value, list)]
    return {
        ".".join(ahead_of(key)[1:]): f"{zlib.crc32(repr([f[key] for f in frames]).encode()):08x}"
        for key in keys
    }

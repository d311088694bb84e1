# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in iterator, with collector=async, replay_buffer=extend, postproc."""

import atexit
import multiprocessing
import os

import torch
from torchrl.collectors import MultiaSyncDataCollector as MultiAsyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv


class AddOne(torch.nn.Module):
    def forward(self, batch):
        return batch.clone(False).set(("next", "reward"), batch["next", "reward"] + 1)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    buffer = ReplayBuffer(storage=LazyTensorStorage(400))
    collector = MultiAsyncCollector(
        [PendulumEnv] * 2,
        frames_per_batch=12,
        total_frames=96,
        replay_buffer=buffer,
        extend_buffer=True,
        postproc=AddOne(),
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

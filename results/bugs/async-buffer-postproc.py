# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in iterator, with collector=async, replay_buffer=extend, postproc."""

import multiprocessing
import os
import traceback

import torch
from torchrl.collectors import MultiaSyncDataCollector as MultiAsyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv


class AddOne(torch.nn.Module):
    def forward(self, batch):
        return batch.clone(False).set(("next", "reward"), batch["next", "reward"] + 1)


def main():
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


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

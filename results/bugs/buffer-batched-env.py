# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in set > _check_new_batch_size, with collector=sync, env=serial,
replay_buffer=extend."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv, SerialEnv


def make_batch():
    return SerialEnv(2, [PendulumEnv] * 2)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    buffer = ReplayBuffer(storage=LazyTensorStorage(400))
    collector = MultiSyncCollector(
        [make_batch] * 2,
        frames_per_batch=12,
        total_frames=48,
        replay_buffer=buffer,
        extend_buffer=True,
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

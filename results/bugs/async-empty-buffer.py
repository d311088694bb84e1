# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in _get_from_queue, with collector=async, replay_buffer=extend,
trajs_per_batch=2, calls=age_next."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiAsyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=4))


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    buffer = ReplayBuffer(storage=LazyTensorStorage(400))
    collector = MultiAsyncCollector(
        [make_env] * 2,
        frames_per_batch=1,
        trajs_per_batch=2,
        replay_buffer=buffer,
        extend_buffer=True,
    )
    for _ in range(400):
        collector.next()
    collector.shutdown()
    os._exit(0)

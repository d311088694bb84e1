# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _main_async_collector, with collector=sync, replay_buffer=extend,
calls=start+pause_ask."""

import atexit
import multiprocessing
import os
import time

from torchrl.collectors import MultiSyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv


def wait_for(buffer, more):
    """Wait until the buffer has grown by so many entries."""
    goal = len(buffer) + more
    while len(buffer) < goal:
        time.sleep(0.1)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    buffer = ReplayBuffer(storage=LazyTensorStorage(1500))
    collector = MultiSyncCollector(
        [PendulumEnv] * 2, frames_per_batch=12, replay_buffer=buffer, extend_buffer=True
    )
    collector.start()
    wait_for(buffer, 25)
    with collector.pause():
        collector.get_distant_attr("frames_per_batch")
        time.sleep(0.5)
    wait_for(buffer, 25)
    collector.async_shutdown()
    os._exit(0)

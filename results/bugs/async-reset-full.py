# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""Exception in reset, with collector=async, calls=next+reset."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiAsyncCollector
from torchrl.envs import PendulumEnv


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiAsyncCollector([PendulumEnv] * 2, frames_per_batch=12)
    collector.next()
    collector.reset()
    collector.shutdown()
    os._exit(0)

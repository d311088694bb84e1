# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in split_trajectories > <dictcomp>, with collector=sync, split_trajs,
calls=next+reset+next."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncDataCollector as MultiSyncCollector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=4))


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [make_env] * 2, frames_per_batch=12, split_trajs=True
    )
    collector.next()
    collector.reset()
    collector.next()
    collector.shutdown()
    os._exit(0)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in iterator, with collector=sync, postproc=function."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncDataCollector as MultiSyncCollector
from torchrl.envs import PendulumEnv


def add_one(batch):
    return batch.clone(False).set(("next", "reward"), batch["next", "reward"] + 1)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [PendulumEnv] * 2, frames_per_batch=12, total_frames=48, postproc=add_one
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

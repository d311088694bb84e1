# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _maybe_set_truncated > _set_str, with collector=sync, set_truncated,
storing_device=cpu."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_env():
    env = PendulumEnv()
    env.add_truncated_keys()
    return env


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [make_env] * 2,
        frames_per_batch=12,
        total_frames=48,
        set_truncated=True,
        storing_device="cpu",
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

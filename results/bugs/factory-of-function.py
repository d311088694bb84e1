# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in _get_params_map > _from_module, with collector=sync,
policy=function, policy_factory."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def act(tensordict):
    return tensordict.set("action", -tensordict["th"])


def make_function_policy(version=1):
    return act


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        policy_factory=make_function_policy,
        frames_per_batch=12,
        total_frames=48,
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

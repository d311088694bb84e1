# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in iterator > record, with collector=sync, own_device=cuda:0,
policy_device=cuda:1."""

import atexit
import multiprocessing
import os

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_env():
    return PendulumEnv(device="cuda:0")


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = MultiSyncCollector(
        [make_env] * 2,
        policy,
        frames_per_batch=12,
        total_frames=48,
        policy_device="cuda:1",
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

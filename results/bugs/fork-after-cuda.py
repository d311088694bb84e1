# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in rollout > _lazy_init, with collector=sync, start_method=fork,
parent_cuda, policy_device=cpu."""

import atexit
import multiprocessing
import os

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncDataCollector as MultiSyncCollector
from torchrl.envs import PendulumEnv


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("fork", force=True)
    torch.ones(1, device="cuda:0")  # as a learner would
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        policy,
        frames_per_batch=12,
        total_frames=48,
        policy_device="cpu",
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in load_state_dict > _share_cuda_, with collector=sync,
policy_device=cuda:0, calls=reload."""

import atexit
import multiprocessing
import os

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_env():
    return PendulumEnv(device="cpu")


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = MultiSyncCollector(
        [make_env] * 2, policy, frames_per_batch=12, policy_device="cuda:0"
    )
    collector.load_state_dict(collector.state_dict())
    collector.shutdown()
    os._exit(0)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""TypeError in _tensor_summary, with collector=sync, calls=send_dict."""

import atexit
import multiprocessing
import os

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    policy = make_policy()
    collector = MultiSyncCollector([PendulumEnv] * 2, policy, frames_per_batch=12)
    weights = make_policy(2).state_dict()
    collector.update_policy_weights_(weights)
    collector.shutdown()
    os._exit(0)

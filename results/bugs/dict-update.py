# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""TypeError in _tensor_summary, with collector=sync, calls=send_dict."""

import multiprocessing
import os
import traceback

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def main():
    multiprocessing.set_start_method("spawn", force=True)
    policy = make_tiny_policy()
    collector = MultiSyncCollector([PendulumEnv] * 2, policy, frames_per_batch=12)
    weights = make_tiny_policy(2).state_dict()
    collector.update_policy_weights_(weights)
    collector.shutdown()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

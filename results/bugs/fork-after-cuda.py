# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in rollout > _lazy_init, with collector=sync, start_method=fork,
parent_cuda, policy_device=cpu.
"""

import multiprocessing
import os
import traceback

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncDataCollector as MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def main():
    multiprocessing.set_start_method("fork", force=True)
    torch.ones(1, device="cuda:0")  # as a learner would
    policy = make_tiny_policy()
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


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

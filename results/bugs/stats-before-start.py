# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _request_control, with subject=batched, processes, exchange=slots,
calls=describe.
"""

import multiprocessing
import os
import traceback

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import AsyncBatchedCollector
from torchrl.envs import PendulumEnv


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def main():
    multiprocessing.set_start_method("spawn", force=True)
    collector = AsyncBatchedCollector(
        [PendulumEnv, PendulumEnv],
        policy_factory=make_tiny_policy,
        frames_per_batch=12,
        env_backend="multiprocessing",
        transport="auto",
    )
    collector.stats()
    collector.server_stats()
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

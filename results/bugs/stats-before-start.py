# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _request_control, with subject=batched, processes, exchange=slots,
calls=describe."""

import atexit
import multiprocessing
import os

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import AsyncBatchedCollector
from torchrl.envs import PendulumEnv


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = AsyncBatchedCollector(
        [PendulumEnv, PendulumEnv],
        policy_factory=make_policy,
        frames_per_batch=12,
        env_backend="multiprocessing",
        transport="auto",
    )
    collector.stats()
    collector.server_stats()
    collector.shutdown()
    os._exit(0)

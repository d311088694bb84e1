# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in _resolve_attr, with collector=sync, policy_factory, scheme=none."""

import atexit
import multiprocessing
import os

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv
from torchrl.weight_update import NoWeightSyncScheme


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        policy_factory=make_policy,
        frames_per_batch=12,
        total_frames=48,
        weight_sync_schemes={"policy": NoWeightSyncScheme()},
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

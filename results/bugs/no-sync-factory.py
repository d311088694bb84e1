# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in _resolve_attr, with collector=sync, policy_factory, scheme=none."""

import multiprocessing
import os
import traceback

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv
from torchrl.weight_update import NoWeightSyncScheme


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def main():
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        None,
        policy_factory=make_tiny_policy,
        frames_per_batch=12,
        total_frames=48,
        weight_sync_schemes={"policy": NoWeightSyncScheme()},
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

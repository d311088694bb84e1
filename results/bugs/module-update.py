# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _raise_on_failed_acks, with collector=sync, scheme=state_dict,
calls=send_module.
"""

import multiprocessing
import os
import traceback

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv
from torchrl.weight_update import MultiProcessWeightSyncScheme


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def main():
    multiprocessing.set_start_method("spawn", force=True)
    policy = make_tiny_policy()
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        policy,
        frames_per_batch=12,
        weight_sync_schemes={"policy": MultiProcessWeightSyncScheme("state_dict")},
    )
    collector.update_policy_weights_(make_tiny_policy(2))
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

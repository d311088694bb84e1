# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in _wait_for_ack, with collector=sync, policy_factory=each,
policy_device=cuda:0, calls=send_each.
"""

import multiprocessing
import os
import signal
import traceback
from functools import partial

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv
from torchrl.weight_update import SharedMemWeightSyncScheme


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def main():
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    scheme = SharedMemWeightSyncScheme(per_worker_weights=True)
    factories = [partial(make_tiny_policy, n) for n in [1, 101]]
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        None,
        policy_factory=factories,
        frames_per_batch=12,
        policy_device="cuda:0",
        weight_sync_schemes={"policy": scheme},
    )
    trained = [make_tiny_policy(100 * n + 2) for n in range(2)]
    weights = [TensorDict.from_module(module).data for module in trained]
    collector.update_policy_weights_(dict(enumerate(weights)))
    collector.shutdown()


if __name__ == "__main__":
    try:
        main()
        assert signal.alarm(0), "it hung"
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

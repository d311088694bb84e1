# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in _wait_for_ack, with collector=sync, policy_factory=each,
policy_device=cuda:0, calls=send_each."""

import atexit
import multiprocessing
import os
import signal
from functools import partial

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv
from torchrl.weight_update import SharedMemWeightSyncScheme


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


def make_env():
    return PendulumEnv(device="cpu")


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    scheme = SharedMemWeightSyncScheme(per_worker_weights=True)
    factories = [partial(make_policy, n) for n in [1, 101]]
    collector = MultiSyncCollector(
        [make_env] * 2,
        policy_factory=factories,
        frames_per_batch=12,
        policy_device="cuda:0",
        weight_sync_schemes={"policy": scheme},
    )
    trained = [make_policy(100 * n + 2) for n in range(2)]
    weights = [TensorDict.from_module(module).data for module in trained]
    collector.update_policy_weights_(dict(enumerate(weights)))
    collector.shutdown()
    assert signal.alarm(0), "it hung"
    os._exit(0)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stray context, with collector=sync, policy_factory=each, calls=send_each."""

import atexit
import multiprocessing
import os
from functools import partial

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv
from torchrl.weight_update import SharedMemWeightSyncScheme


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


def stray_context(allowed):
    """`device` and its kin say where the work is done, so no other card is needed."""
    cards = range(torch.cuda.device_count())
    got = {card for card in cards if torch._C._cuda_hasPrimaryContext(card)}
    assert got <= set(allowed[0]), f"expected contexts on {allowed[0]}, got {got}"


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    scheme = SharedMemWeightSyncScheme(per_worker_weights=True)
    factories = [partial(make_policy, n) for n in [1, 101]]
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        policy_factory=factories,
        frames_per_batch=12,
        weight_sync_schemes={"policy": scheme},
    )
    trained = [make_policy(100 * n + 2) for n in range(2)]
    weights = [TensorDict.from_module(module).data for module in trained]
    collector.update_policy_weights_(dict(enumerate(weights)))
    collector.shutdown()
    stray_context(allowed=[[], [], []])
    os._exit(0)

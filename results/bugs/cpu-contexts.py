# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stray context, with policy_device=cpu."""

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import SyncDataCollector as Collector
from torchrl.envs import PendulumEnv


def stray_context(allowed):
    """`device` and its kin say where the work is done, so no other card is needed."""
    cards = range(torch.cuda.device_count())
    got = {card for card in cards if torch._C._cuda_hasPrimaryContext(card)}
    assert got <= set(allowed[0]), f"expected contexts on {allowed[0]}, got {got}"


if __name__ == "__main__":
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = Collector(
        PendulumEnv(), policy, frames_per_batch=12, total_frames=48, policy_device="cpu"
    )
    for _ in collector:
        pass
    collector.shutdown()
    stray_context(allowed=[[]])

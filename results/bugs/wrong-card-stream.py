# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stray context, with own_device=cuda:1."""

import torch
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv


def stray_context(allowed):
    """`device` and its kin say where the work is done, so no other card is needed."""
    cards = range(torch.cuda.device_count())
    got = {card for card in cards if torch._C._cuda_hasPrimaryContext(card)}
    assert got <= set(allowed[0]), f"expected contexts on {allowed[0]}, got {got}"


def make_env():
    return PendulumEnv(device="cuda:1")


if __name__ == "__main__":
    collector = Collector(make_env(), frames_per_batch=12, total_frames=48)
    for _ in collector:
        pass
    collector.shutdown()
    stray_context(allowed=[[1]])

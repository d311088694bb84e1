# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stray context, with policy_device=cpu, storing_device=cuda:1."""

import os
import re
from pathlib import Path

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def holdings():
    """Say what this process holds. That takes no context, and collects no garbage."""
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    cards = [card for card in range(count) if torch._C._cuda_hasPrimaryContext(card)]
    status = Path("/proc/self/status").read_text()
    return {
        "depth": 0,
        "cards": cards,
        "GPU bytes": sum(map(torch.cuda.memory_allocated, cards)),
        "host KiB": sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))),
        "descriptors": len(os.listdir("/proc/self/fd")),
    }


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def stray_context(processes, allowed):
    """`device` and its kin say where the work is done, so no other card is needed."""
    roles, strays = ["the main process", "a worker", "a worker's worker"], []
    for held in processes:
        depth = min(held["depth"], len(allowed) - 1)
        cards = set(held["cards"]) - set(allowed[depth])
        strays += [f"{roles[depth]} on cuda:{card}" for card in cards]
    expect("contexts on cards that no setting names", [], sorted(strays))


def main():
    processes = []
    policy = make_tiny_policy()
    collector = Collector(
        PendulumEnv(),
        policy,
        frames_per_batch=12,
        total_frames=48,
        policy_device="cpu",
        storing_device="cuda:1",
    )
    for _ in collector:
        pass
    processes += [holdings()]
    collector.shutdown()
    stray_context(processes, allowed=[[1]])


if __name__ == "__main__":
    main()

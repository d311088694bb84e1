# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""gpu memory grows, with storing_device=cuda:0, calls=age_restart."""

import itertools
import os
import re
from pathlib import Path

import torch
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv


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


def expect_no_growth(ages, what, least):
    totals = [sum(held[what] for held in processes) for processes in ages]
    grows = all(late - early >= least for early, late in itertools.pairwise(totals))
    assert not grows, f"expected as many {what} after each quarter, got {totals}"


def gpu_memory_grows(ages, rounds):
    """`total_frames=-1` is endless, so no call may keep GPU memory."""
    expect_no_growth(ages, "GPU bytes", rounds / 4 * 256)  # half of the least tensor


def make_env():
    return PendulumEnv(device="cpu")


def make_collector(first, policy):
    return Collector(make_env(), frames_per_batch=1, storing_device="cuda:0")


if __name__ == "__main__":
    ages = []
    collector = make_collector(0, None)
    for number in range(1, 5):
        other = make_collector(0, None)
        other.next()
        other.shutdown()
        if number % 1 == 0:
            ages += [[holdings()]]
    collector.shutdown()
    gpu_memory_grows(ages, rounds=4)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stray context, with env=serial, own_device=cuda:1."""

import os
import re
from functools import partial
from pathlib import Path

import torch
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import EnvBase, SerialEnv


class Env(EnvBase):
    """Observes its name, steps, episode, step in the episode, and that one's length."""

    shortest = 3

    def __init__(self, name):
        super().__init__(device="cpu")
        self.observation_spec = Composite(state=Unbounded(5))
        self.action_spec, self.reward_spec = Bounded(-2, -1, (3,)), Unbounded(1)
        self.me, self.clock, self.episode, self.age = name, 0, 0, 0

    def observe(self):
        self.length = self.shortest + (self.me + self.episode) % 4
        state = [self.me, self.clock, self.episode, self.age, self.length]
        return TensorDict({"state": torch.tensor(state).float()}, [], self.device)

    def _reset(self, tensordict, **kwargs):
        self.episode, self.age = self.episode + 1, 0
        return self.observe()

    def _step(self, tensordict):
        self.clock, self.age = self.clock + 1, self.age + 1
        done = torch.tensor([self.age >= self.length])
        step = {"reward": torch.ones(1), "done": done, "terminated": done.clone()}
        return self.observe().update(step)

    def _set_seed(self, seed):
        self.seed = seed % 2**20


class GpuEnv(Env):
    """Makes its tensors on a card."""

    card = "cuda:0"

    def __init__(self, name):
        super().__init__(name)
        self.to(self.card)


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


class MyEnv(GpuEnv):
    card = "cuda:1"


def make_batch(name):
    makers = [partial(MyEnv, name), partial(MyEnv, name + 1)]
    return SerialEnv(2, makers)


def main():
    processes = []
    collector = Collector(make_batch(0), None, frames_per_batch=12, total_frames=48)
    for _ in collector:
        pass
    processes += [holdings()]
    collector.shutdown()
    stray_context(processes, allowed=[[1]])


if __name__ == "__main__":
    main()

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""gpu memory grows, with collector=sync, workers=1, policy_device=cuda:0,
calls=age_restart."""

import contextlib
import itertools
import multiprocessing
import os
import re
import threading
import traceback
from functools import partial
from multiprocessing.connection import Client, Listener
from pathlib import Path

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import EnvBase, ExplorationType, exploration_type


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


class Policy(torch.nn.Module):
    """Its action is its version, whether it is on the GPU, and whether it explores."""

    def __init__(self, version):
        super().__init__()
        self.version = torch.nn.Parameter(torch.full((1,), float(version)))

    def forward(self, state):
        explores = exploration_type() == ExplorationType.RANDOM
        action = state.new_tensor([self.version.item(), state.is_cuda, explores])
        return state[..., :3] * 0 + action


def make_policy(version=1):
    return TensorDictModule(Policy(version), ["state"], ["action"])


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


def census():
    """Say what this process holds, and its workers, and theirs."""
    found, key = [holdings()], multiprocessing.current_process().authkey
    for worker in multiprocessing.active_children():
        with contextlib.suppress(OSError, EOFError):  # it has ended, or has not begun
            answer = Client(f"\0census-{worker.pid}", authkey=key).recv()
            found += [{**held, "depth": held["depth"] + 1} for held in answer]
    return found


def answer_census():
    key = multiprocessing.current_process().authkey
    listener = Listener(f"\0census-{os.getpid()}", authkey=key)
    while True:
        listener.accept().send(census())


def open_census():
    threading.Thread(target=answer_census, daemon=True).start()


def expect_no_growth(ages, what, least):
    totals = [sum(held[what] for held in processes) for processes in ages]
    grows = all(late - early >= least for early, late in itertools.pairwise(totals))
    assert not grows, f"expected as many {what} after each quarter, got {totals}"


def gpu_memory_grows(ages, rounds):
    """`total_frames=-1` is endless, so no call may keep GPU memory."""
    expect_no_growth(ages, "GPU bytes", rounds / 4 * 256)  # half of the least tensor


def make_collector(first, policy):
    makers = [partial(Env, name) for name in [first]]
    return MultiSyncCollector(
        makers, policy, frames_per_batch=1, policy_device="cuda:0"
    )


def main():
    multiprocessing.set_start_method("spawn", force=True)
    ages = []
    policy = make_policy()
    collector = make_collector(0, policy)
    for number in range(1, 5):
        other = make_collector(0, policy)
        other.next()
        other.shutdown()
        if number % 1 == 0:
            ages += [census()]
    collector.shutdown()
    gpu_memory_grows(ages, rounds=4)


os.register_at_fork(after_in_child=open_census)
if __name__ != "__main__":  # a spawned worker
    open_census()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

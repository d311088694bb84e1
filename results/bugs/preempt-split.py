# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in split_trajectories > split, with collector=sync, workers=3,
split_trajs, preemptive_threshold=0.5."""

import multiprocessing
import os
import traceback
from functools import partial

import torch
from tensordict import TensorDict
from torchrl.collectors import MultiSyncCollector
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import EnvBase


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


def main():
    multiprocessing.set_start_method("spawn", force=True)
    makers = [partial(Env, name) for name in [0, 10, 20]]
    collector = MultiSyncCollector(
        makers,
        None,
        frames_per_batch=12,
        total_frames=48,
        split_trajs=True,
        preemptive_threshold=0.5,
    )
    for _ in collector:
        pass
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

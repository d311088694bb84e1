# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _run_worker_pipe_shared_mem > _lazy_init, with env=parallel,
start_method=fork."""

import multiprocessing
import os
import traceback
from functools import partial

import torch
from tensordict import TensorDict
from torchrl.collectors import SyncDataCollector as Collector
from torchrl.data import (
    BoundedTensorSpec as Bounded,
    CompositeSpec as Composite,
    UnboundedContinuousTensorSpec as Unbounded,
)
from torchrl.envs import EnvBase, ParallelEnv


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


def make_batch(name):
    makers = [partial(Env, name), partial(Env, name + 1)]
    return ParallelEnv(2, makers, mp_start_method="fork")


def main():
    multiprocessing.set_start_method("fork", force=True)
    collector = Collector(make_batch(0), None, frames_per_batch=12, total_frames=48)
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

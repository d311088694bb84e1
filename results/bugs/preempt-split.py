# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in split_trajectories > split, with collector=sync, workers=3,
split_trajs, preemptive_threshold=0.5."""

import multiprocessing
import os
import time
import traceback
from functools import partial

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


class EchoEnv(Env):
    """Also observes the action that it got, whether that was on the GPU, its seed."""

    seed, action = 0, torch.zeros(1)

    def __init__(self, name):
        super().__init__(name)
        self.observation_spec = Composite(
            {**self.observation_spec, "echo": Unbounded(3)}
        )

    def observe(self):
        echo = [self.action.flatten()[0].item(), self.action.is_cuda, self.seed]
        return super().observe().set("echo", torch.tensor(echo))

    def _step(self, tensordict):
        self.action = tensordict["action"].clone()
        return super()._step(tensordict)


class SlowEnv(Env):
    """Some envs are late, so that a race goes the same way each time."""

    late, seconds, slow_steps = [0], 0.02, 30

    def _step(self, tensordict):
        if self.me in self.late and self.clock < self.slow_steps:
            time.sleep(self.seconds)
        return super()._step(tensordict)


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


class MyEnv(EchoEnv, SlowEnv):
    late = [0, 10]
    seconds = 0.3
    slow_steps = 1000000


def main():
    multiprocessing.set_start_method("spawn", force=True)
    policy = make_policy()
    makers = [partial(MyEnv, name) for name in [0, 10, 20]]
    collector = MultiSyncCollector(
        makers,
        policy,
        frames_per_batch=12,
        total_frames=48,
        split_trajs=True,
        preemptive_threshold=0.5,
        cat_results="stack",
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

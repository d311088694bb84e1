# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""SIGABRT in libc.so.6, with transform, policy=buffer, replay_buffer=extend,
env_device=cuda:0, ending=open, calls=start+update."""

import time

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.data import Bounded, Composite, LazyTensorStorage, ReplayBuffer, Unbounded
from torchrl.envs import (
    Compose,
    EnvBase,
    ExplorationType,
    InitTracker,
    RewardSum,
    TransformedEnv,
    exploration_type,
)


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


class BufferPolicy(Policy):
    """Keeps its version in a buffer, as a normaliser keeps its statistics."""

    def __init__(self, version):
        super().__init__(version)
        self.weight, statistics = self.version, self.version.data.clone()
        del self.version
        self.register_buffer("version", statistics)


def make_buffer_policy(version=1):
    return TensorDictModule(BufferPolicy(version), ["state"], ["action"])


def wait_for(buffer, more):
    """Wait until the buffer has grown by so many entries."""
    goal = len(buffer) + more
    while len(buffer) < goal:
        time.sleep(0.1)


def make_env(name):
    env = Env(name)
    env = TransformedEnv(env, Compose(InitTracker(), RewardSum()))
    return env


def main():
    policy = make_buffer_policy()
    buffer = ReplayBuffer(storage=LazyTensorStorage(1500))
    collector = Collector(
        make_env(0),
        policy,
        frames_per_batch=12,
        env_device="cuda:0",
        replay_buffer=buffer,
        extend_buffer=True,
    )
    collector.start()
    wait_for(buffer, 25)
    policy.module.version.data.fill_(2)
    collector.update_policy_weights_()
    wait_for(buffer, 25)


if __name__ == "__main__":
    main()

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in _resolve_nested_attr > __getattr__, with subject=evaluator,
env=parallel, per_env."""

import multiprocessing
import os
import traceback
from functools import partial

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Evaluator
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import EnvBase, ExplorationType, ParallelEnv, exploration_type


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


def make_batch(name):
    makers = [partial(Env, name), partial(Env, name + 1)]
    return ParallelEnv(2, makers)


def main():
    multiprocessing.set_start_method("spawn", force=True)
    policy = make_policy()
    evaluator = Evaluator(
        make_batch(0),
        policy,
        num_trajectories=2,
        max_steps=20,
        episode_sampling="per_env",
    )
    evaluator.evaluate()
    evaluator.shutdown()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

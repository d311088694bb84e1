# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""KeyError in _reset > inplace_update, with subject=env, env=serial,
observation=own_text."""

from functools import partial

import torch
from tensordict import TensorDict
from torchrl.data import Bounded, Composite, NonTensor, Unbounded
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


class TextEnv(Env):
    has_own_example = False

    def __init__(self, name):
        super().__init__(name)
        example = f"{name} 0" if self.has_own_example else "text"
        spec = NonTensor(shape=(), example_data=example)
        self.observation_spec = Composite({**self.observation_spec, "text": spec})

    def observe(self):
        return super().observe().set("text", f"{self.me} {self.clock}")


class MyEnv(TextEnv):
    has_own_example = True


def make_batch(name):
    makers = [partial(MyEnv, name), partial(MyEnv, name + 1)]
    return SerialEnv(2, makers)


def main():
    env = make_batch(0)
    data = env.reset()
    for _ in range(4):
        batch, data = env.step_and_maybe_reset(env.rand_action(data))
    env.close()


if __name__ == "__main__":
    main()

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in _maybe_make_final_rollout, with use_buffers=False,
calls=next+describe."""

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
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


def main():
    policy = make_policy()
    collector = Collector(
        EchoEnv(0), policy, frames_per_batch=12, total_frames=-1, use_buffers=False
    )
    collector.next()
    collector.stats()
    repr(collector)
    collector.fake_tensordict()
    collector.shutdown()


if __name__ == "__main__":
    main()

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong stream, with own_device=cuda:0, return_same_td."""

import torch
from tensordict import TensorDict
from torchrl.collectors import Collector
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


class GpuEnv(Env):
    """Makes its tensors on a card."""

    card = "cuda:0"

    def __init__(self, name):
        super().__init__(name)
        self.to(self.card)


def is_on_default_stream():
    cuda = torch.cuda
    return not cuda.is_initialized() or cuda.current_stream() == cuda.default_stream()


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def wrong_stream(streams):
    """pytorch/rl#4146: between batches, the caller is on its own CUDA stream."""
    expect("the loop on the caller's stream", [True] * len(streams), streams)


def main():
    streams = []
    collector = Collector(
        GpuEnv(0), frames_per_batch=12, total_frames=48, return_same_td=True
    )
    for _ in collector:
        streams += [is_on_default_stream()]
    collector.shutdown()
    wrong_stream(streams)


if __name__ == "__main__":
    main()

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong text, with observation=text, trajs_per_batch=2."""

import numpy as np
import torch
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.data import Bounded, Composite, NonTensor, Unbounded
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


class TextEnv(Env):
    has_own_example = False

    def __init__(self, name):
        super().__init__(name)
        example = f"{name} 0" if self.has_own_example else "text"
        spec = NonTensor(shape=(), example_data=example)
        self.observation_spec = Composite({**self.observation_spec, "text": spec})

    def observe(self):
        return super().observe().set("text", f"{self.me} {self.clock}")


def frames_in(batch, number):
    """Yield each frame but the padding, as a dict of flat lists."""
    count, keys = batch.numel(), list(batch.keys(True, True))
    columns = [batch[key].reshape(count, -1)[:, :5].tolist() for key in keys]
    for index, values in enumerate(zip(*columns)):
        frame = dict(zip(keys, values))
        origin = frame.get("origin") or frame.get("state", [])
        frame.update(zip(["env", "clock", "episode", "age"], origin))
        frame.update(batch=number, row=index // batch.shape[-1], index=index)
        frame["id"] = frame.get(("collector", "traj_ids"), [0])[0]
        if frame.get(("collector", "mask"), [frame["id"] >= 0])[0]:
            yield frame


def texts_in(batch, number):
    """Yield the text that each frame should have, with the one that it has."""
    texts = np.array(batch.get("text").tolist(), dtype=object).reshape(-1)
    for frame in frames_in(batch, number):
        yield f"{frame['env']:g} {frame['clock']:g}", texts[frame["index"]]


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def wrong_text(texts):
    """NonTensor: what is not a tensor is passed on as the env gave it."""
    for expected, got in texts:
        expect("a frame's text", expected, got)


def main():
    texts = []
    collector = Collector(
        TextEnv(0), frames_per_batch=12, total_frames=48, trajs_per_batch=2
    )
    for number, batch in enumerate(collector):
        texts += texts_in(batch, number)
    collector.shutdown()
    wrong_text(texts)


if __name__ == "__main__":
    main()

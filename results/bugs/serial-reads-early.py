# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong postproc, with env=serial, env_buffers=False, transform, own_device=cuda:0,
max_frames_per_traj=4, reset_at_each_iter, compact_obs, env_device=cpu."""

from functools import partial

import torch
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import (
    Compose,
    EnvBase,
    InitTracker,
    RewardSum,
    SerialEnv,
    TransformedEnv,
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


class GpuEnv(Env):
    """Makes its tensors on a card."""

    card = "cuda:0"

    def __init__(self, name):
        super().__init__(name)
        self.to(self.card)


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


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def wrong_postproc(frames, reward=1):
    """`postproc` transforms what is delivered, once. Here it adds 1 to a reward."""
    for frame in frames:
        expect("a reward", [reward], frame["next", "reward"])


def make_env(name):
    env = GpuEnv(name)
    env = TransformedEnv(env, Compose(InitTracker(), RewardSum()))
    return env


def make_batch(name):
    makers = [partial(make_env, name), partial(make_env, name + 1)]
    return SerialEnv(2, makers, use_buffers=False)


def main():
    frames = []
    collector = Collector(
        make_batch(0),
        None,
        frames_per_batch=12,
        total_frames=48,
        max_frames_per_traj=4,
        reset_at_each_iter=True,
        compact_obs=True,
        env_device="cpu",
    )
    for number, batch in enumerate(collector):
        frames += frames_in(batch, number)
    collector.shutdown()
    wrong_postproc(frames)


if __name__ == "__main__":
    main()

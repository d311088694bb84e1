# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong done flags, with done=done."""

import itertools

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import SyncDataCollector as Collector
from torchrl.data import (
    BoundedTensorSpec as Bounded,
    CompositeSpec as Composite,
    UnboundedContinuousTensorSpec as Unbounded,
)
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


class DoneEnv(Env):
    """Gives `done`, and leaves `terminated` for TorchRL to derive."""

    def _step(self, tensordict):
        return super()._step(tensordict).exclude("terminated")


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


def in_turn(frames):
    pairs = itertools.pairwise(sorted(frames, key=lambda frame: frame["env"]))
    return [(one, other) for one, other in pairs if one["env"] == other["env"]]


def wrong_done_flags(frames, longest=99, cuts=False, terminates=True):
    """EnvBase.step, `max_frames_per_traj`, and `set_truncated` at a batch's end."""
    for frame, after in in_turn(frames):
        ended = frame["age"] + 1 >= frame["state"][4]
        cut = frame["age"] + 1 >= longest or (cuts and after["batch"] != frame["batch"])
        got = frame["next", "done"] + frame["next", "terminated"]
        expect("done and terminated", [ended or cut, ended and terminates], got)
        if not ended:
            expect("truncated", [cut], frame.get(("next", "truncated"), [False]))


class MyEnv(DoneEnv, EchoEnv):
    pass


def main():
    frames = []
    policy = make_policy()
    collector = Collector(MyEnv(0), policy, frames_per_batch=12, total_frames=48)
    for number, batch in enumerate(collector):
        frames += frames_in(batch, number)
    collector.shutdown()
    wrong_done_flags(frames)


if __name__ == "__main__":
    main()

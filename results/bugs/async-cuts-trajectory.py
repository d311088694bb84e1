# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""incomplete trajectory, with collector=async, trajs_per_batch=2,
calls=next+next+beside+next+next."""

import itertools
import multiprocessing
import os
import time
import traceback
from functools import partial

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiAsyncCollector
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


def incomplete_trajectory(frames):
    """`trajs_per_batch`: each is a whole trajectory, from its start until done."""
    for _, group in itertools.groupby(frames, lambda f: (f["env"], f["episode"])):
        steps = list(group)
        ages = [int(frame["age"]) for frame in steps]
        expect("a trajectory's steps", list(range(len(steps))), ages)
        expect("its last done", [True], steps[-1]["next", "done"])


class MyEnv(EchoEnv, SlowEnv):
    late = [0, 10]


def make_collector(first, policy):
    makers = [partial(MyEnv, name) for name in [first, first + 10]]
    return MultiAsyncCollector(
        makers, policy, frames_per_batch=12, total_frames=-1, trajs_per_batch=2
    )


def main():
    multiprocessing.set_start_method("spawn", force=True)
    frames = []
    policy = make_policy()
    collector = make_collector(0, policy)
    batch = collector.next()
    frames += frames_in(batch, 0)
    batch = collector.next()
    frames += frames_in(batch, 1)
    other = make_collector(0, make_policy())
    other.next()
    other.shutdown()
    batch = collector.next()
    frames += frames_in(batch, 2)
    batch = collector.next()
    frames += frames_in(batch, 3)
    collector.shutdown()
    incomplete_trajectory(frames)


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stale weights, with collector=async, update_at_each_batch, env_device=cpu,
policy_device=cuda:0, calls=train."""

import multiprocessing
import os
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


def stale_weights(frames, versions, lag=0):
    """update_policy_weights_, `update_at_each_batch` and load_state_dict."""
    for frame in frames:
        own = {other["batch"] for other in frames if other["env"] == frame["env"]}
        so_far = versions[: frame["batch"] + 1]
        sent = [version for n, version in enumerate(so_far) if n in own]
        due = sent[-1 - lag] if len(sent) > lag else 1  # `lag` of its batches ago
        version = frame["action"][0] % 100  # whose hundreds tell the worker
        if frame["action"][0] >= 0 and version < due:
            expect(f"the weights of batch {frame['batch']}", due, version)


def main():
    multiprocessing.set_start_method("spawn", force=True)
    frames = []
    policy = make_policy()
    makers = [partial(Env, name) for name in [0, 10]]
    collector = MultiAsyncCollector(
        makers,
        policy,
        frames_per_batch=12,
        total_frames=96,
        update_at_each_batch=True,
        env_device="cpu",
        policy_device="cuda:0",
    )
    for number, batch in enumerate(collector):
        frames += frames_in(batch, number)
        policy.module.version.data.fill_(2 + number)
    collector.shutdown()
    stale_weights(frames, versions=range(1, 9), lag=1)


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

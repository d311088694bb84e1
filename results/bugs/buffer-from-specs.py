# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong policy output, with collector=sync, policy=outputs, replay_buffer=extend."""

import multiprocessing
import os
import traceback
from functools import partial

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.data import Bounded, Composite, LazyTensorStorage, ReplayBuffer, Unbounded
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


class OutputsPolicy(Policy):
    """Its action and its logits are halves of one tensor."""

    def forward(self, state):
        action = super().forward(state)
        return torch.stack([action, 2 * action], -1).unbind(-1)


def make_outputs_policy(version=1):
    return TensorDictModule(OutputsPolicy(version), ["state"], ["action", "logits"])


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


def in_rollouts(frames, steps):
    """Number the frames of a buffer by the rollout that they came in."""
    # A slot that was never written may hold any number.
    return [{**f, "batch": int(min(9999, abs(f["clock"])) // steps)} for f in frames]


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def wrong_policy_output(frames):
    """`policy`: all that it writes is kept with the frame."""
    for frame in frames:
        if frame["action"][0] > 0:
            logits = [2 * value for value in frame["action"]]
            expect("the logits", logits, frame.get("logits"))


def main():
    multiprocessing.set_start_method("spawn", force=True)
    frames = []
    policy = make_outputs_policy()
    buffer = ReplayBuffer(storage=LazyTensorStorage(400))
    makers = [partial(Env, name) for name in [0, 10]]
    collector = MultiSyncCollector(
        makers,
        policy,
        frames_per_batch=12,
        total_frames=48,
        replay_buffer=buffer,
        extend_buffer=True,
    )
    for _ in collector:
        pass
    collector.shutdown()
    batch = buffer.storage[:].reshape(-1) if len(buffer) else None
    frames += in_rollouts(frames_in(batch, 0), 6) if len(buffer) else []
    wrong_policy_output(frames)


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

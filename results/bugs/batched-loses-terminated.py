# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong traj ids, with env=serial, done=terminated."""

from functools import partial

import torch
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.data import Bounded, Composite, Unbounded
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


class TerminatedEnv(Env):
    """Gives `terminated`, and leaves `done` for TorchRL to derive."""

    def _step(self, tensordict):
        return super()._step(tensordict).exclude("done")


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


def wrong_traj_ids(frames, new_from=()):
    """Collector Basics, Trajectory IDs: each trajectory has an id of its own."""
    owners = {}
    ids = {}
    for frame in frames:
        episode, traj_id = (frame["env"], frame["episode"]), frame["id"]
        owner = owners.setdefault(traj_id, episode)
        expect(f"the (env, episode) with id {traj_id}", owner, episode)
        part = episode, sum(frame["batch"] >= batch for batch in new_from)
        expect(f"the id of {episode}", ids.setdefault(part, traj_id), traj_id)


def make_batch(name):
    makers = [partial(TerminatedEnv, name), partial(TerminatedEnv, name + 1)]
    return SerialEnv(2, makers)


def main():
    frames = []
    collector = Collector(make_batch(0), None, frames_per_batch=12, total_frames=48)
    for number, batch in enumerate(collector):
        frames += frames_in(batch, number)
    collector.shutdown()
    wrong_traj_ids(frames)


if __name__ == "__main__":
    main()

"""Loops that end without an error, some of them on wrong data. Each argument names one."""

import functools
import sys

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl import data, envs

from rlmatrix_harness.scenarios.compat import Collector, Composite, MultiSyncCollector, Unbounded


class Walk(envs.EnvBase):
    """A random walk of five steps."""

    def __init__(self, in_place=False, seeded=True, still=False):
        super().__init__(device="cpu")
        self.observation_spec = Composite(position=Unbounded((2,)))
        self.action_spec, self.reward_spec = Unbounded((2,)), Unbounded((1,))
        self.in_place, self.seeded, self.still = in_place, seeded, still
        self.random = torch.Generator().manual_seed(0)

    def _reset(self, tensordict=None, **_):
        self.steps = 0
        self.position = torch.zeros(2) if self.still else torch.rand(2, generator=self.random)
        return TensorDict({"position": self.position}, [])

    def _step(self, tensordict):
        self.steps += 1
        move = 0 if self.still else tensordict["action"]
        self.position = self.position.add_(move) if self.in_place else self.position + move
        done = torch.tensor([self.steps == 5])
        flags = {"done": done, "terminated": done.clone()}
        return TensorDict({"position": self.position, "reward": torch.ones(1), **flags}, [])

    def _set_seed(self, seed):
        if self.seeded:
            self.random.manual_seed(seed)


class Team(Walk):
    """Three agents with flags of their own."""

    def __init__(self):
        super().__init__()
        flag = functools.partial(Unbounded, dtype=torch.bool)
        agents = Composite(done=flag((3, 1)), terminated=flag((3, 1)), shape=(3,))
        self.full_done_spec = Composite(done=flag((1,)), terminated=flag((1,)), agents=agents)

    def _reset(self, tensordict=None, **_):
        return self._with_agents(super()._reset())

    def _step(self, tensordict):
        return self._with_agents(super()._step(tensordict))

    def _with_agents(self, step):
        done = torch.full((3, 1), self.steps == 5)
        return step.set("agents", TensorDict({"done": done, "terminated": done.clone()}, [3]))


def truncating():
    return Walk().add_truncated_keys()


def in_place():
    return Walk(in_place=True)


def broken():
    raise KeyError("no such level")


def unseeded():
    return Walk(seeded=False)


def train(env, kind=Collector, policy=None, frames=16, **options):
    policy = policy or TensorDictModule(lambda seen: seen[..., :2].cos(), ["position"], ["action"])
    collector = kind(env, policy, frames_per_batch=frames, total_frames=10 * frames, **options)
    collector.set_seed(3)
    for batch in collector:
        if batch is not None:
            batch["position"].zero_()  # which is the program's right, and no one else's business
    collector.shutdown()


def truncated_but_not_done():
    train([truncating] * 2, MultiSyncCollector, set_truncated=True)


def shared_ids():
    # The workers race for ids, so it takes many episodes for two to meet for sure.
    train([Walk] * 2, MultiSyncCollector, frames=400, split_trajs=True)


def doubtful():
    train(in_place)
    train(envs.SerialEnv(2, unseeded))


class Shuffling(Collector):
    def iterator(self):
        for batch in super().iterator():
            yield batch[torch.randperm(len(batch))]


def rewriting():
    train(Walk(), postproc=data.MultiStep(0.9, 3))
    train(Walk(), Shuffling)


def cut_trajectories():
    train(truncating(), set_truncated=True, trajs_per_batch=2)


def sound():
    def halving(tensordict):
        return tensordict.update({"position": tensordict["position"] / 2, "action": torch.ones(2)})

    train(Walk(), policy=halving)
    train(Walk(still=True))
    train(envs.SerialEnv(2, functools.partial(Walk, still=True)))
    train(envs.SerialEnv(2, Walk), max_frames_per_traj=3)
    train(Team())
    train(Walk(), split_trajs=True, init_random_frames=16)
    for transform in (
        envs.CatFrames(2, dim=-1, in_keys=["position"]),
        envs.FrameSkipTransform(2),
        envs.Compose(envs.StepCounter(4), envs.RewardSum(), envs.InitTracker()),
    ):
        train(envs.TransformedEnv(Walk(), transform))


if __name__ == "__main__":
    torch.multiprocessing.set_start_method("spawn", force=True)
    globals()[sys.argv[1]]()

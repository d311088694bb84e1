# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in _recv_and_check, with collector=sync, env=parallel, fault=raise,
fault_step=seed, calls=seed."""

import multiprocessing
import os
import signal
import traceback
from functools import partial

import torch
from tensordict import TensorDict
from torchrl.collectors import MultiSyncCollector
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.envs import EnvBase, ParallelEnv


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


class StagedFault(Exception):
    pass


def strike(fault):
    if fault == "exit":
        os._exit(1)
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    raise StagedFault


class FaultyEnv(Env):
    """Env 0 fails at one step, when its first episode is over, or when it is seeded."""

    fault = "raise"
    when = 1

    def _step(self, tensordict):
        if self.me == 0 and self.when == self.clock + 1:
            strike(self.fault)
        return super()._step(tensordict)

    def _reset(self, tensordict, **kwargs):
        if self.me == 0 and self.when == "reset" and self.clock:
            strike(self.fault)
        return super()._reset(tensordict)

    def _set_seed(self, seed):
        if self.me == 0 and self.when == "seed":
            strike(self.fault)
        super()._set_seed(seed)


class MyEnv(FaultyEnv):
    when = "seed"


def make_batch(name):
    makers = [partial(MyEnv, name), partial(MyEnv, name + 1)]
    return ParallelEnv(2, makers)


def main():
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    try:
        makers = [partial(make_batch, name) for name in [0, 10]]
        collector = MultiSyncCollector(makers, None, frames_per_batch=12)
        collector.set_seed(7)
        collector.shutdown()
    except Exception as error:
        print("raised, as it should:", error, flush=True)
        for worker in multiprocessing.active_children():
            worker.kill()
        return


if __name__ == "__main__":
    try:
        main()
        assert signal.alarm(0), "it hung"
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

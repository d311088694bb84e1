# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in wait, with subject=evaluator, fault=raise, calls=trigger."""

import multiprocessing
import os
import signal

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Evaluator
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


def main():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    try:
        policy = make_policy()
        evaluator = Evaluator(FaultyEnv(0), policy, num_trajectories=2, max_steps=20)
        evaluator.trigger_eval(make_policy(2))
        evaluator.wait()
        evaluator.shutdown()
    except Exception as error:
        print("raised, as it should:", error, flush=True)
        for worker in multiprocessing.active_children():
            worker.kill()
        return


if __name__ == "__main__":
    main()
    assert signal.alarm(0), "it hung"

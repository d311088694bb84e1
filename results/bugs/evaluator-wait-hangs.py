# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in wait, with subject=evaluator, fault=raise, calls=trigger."""

import signal

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Evaluator
from torchrl.envs import PendulumEnv


class FaultyEnv(PendulumEnv):
    def _step(self, tensordict):
        raise RuntimeError("a staged fault")


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    try:
        policy = make_policy()
        evaluator = Evaluator(FaultyEnv(), policy, num_trajectories=2, max_steps=20)
        evaluator.trigger_eval(make_policy(2))
        evaluator.wait()
        evaluator.shutdown()
    except Exception as error:
        print("raised, as it should:", error, flush=True)
    assert signal.alarm(0), "it hung"

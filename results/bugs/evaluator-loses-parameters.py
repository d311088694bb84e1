# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""lost parameters, with subject=evaluator, calls=evaluate_weights."""

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Evaluator
from torchrl.envs import PendulumEnv


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def lost_parameters(parameters):
    """Evaluator.evaluate and update_policy_weights_ load weights into a policy."""
    expect("the policy's state_dict", parameters[0], parameters[-1])


if __name__ == "__main__":
    parameters = []
    policy = make_policy()
    parameters += [list(policy.state_dict())]
    evaluator = Evaluator(PendulumEnv(), policy, num_trajectories=2, max_steps=20)
    weights = TensorDict.from_module(make_policy(2)).data
    evaluator.evaluate(weights)
    evaluator.shutdown()
    parameters += [list(policy.state_dict())]
    lost_parameters(parameters)

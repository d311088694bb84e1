# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""AttributeError in _maybe_fallback_update > __getattr__, with calls=send_module."""

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


if __name__ == "__main__":
    policy = make_policy()
    collector = Collector(PendulumEnv(), policy, frames_per_batch=12)
    collector.update_policy_weights_(make_policy(2))
    collector.shutdown()

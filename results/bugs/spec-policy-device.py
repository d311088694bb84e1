# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""TypeError in rollout > unravel_key_list, with policy=spec, policy_device=cuda:0."""

import torch
from torchrl.collectors import Collector
from torchrl.data import Unbounded
from torchrl.envs import PendulumEnv
from torchrl.modules import SafeModule


def make_spec_policy(version=1):
    return SafeModule(torch.nn.PReLU(), ["th"], ["action"], spec=Unbounded(()))


def make_env():
    return PendulumEnv(device="cpu")


if __name__ == "__main__":
    policy = make_spec_policy()
    collector = Collector(
        make_env(), policy, frames_per_batch=12, total_frames=48, policy_device="cuda:0"
    )
    for _ in collector:
        pass
    collector.shutdown()

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stray context, with subject=evaluator, device=cuda:1, calls=episodes."""

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Evaluator, paired_comparison
from torchrl.envs import PendulumEnv


def make_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(init=version), ["th"], ["action"])


def stray_context(allowed):
    """`device` and its kin say where the work is done, so no other card is needed."""
    cards = range(torch.cuda.device_count())
    got = {card for card in cards if torch._C._cuda_hasPrimaryContext(card)}
    assert got <= set(allowed[0]), f"expected contexts on {allowed[0]}, got {got}"


def make_env():
    return PendulumEnv(device="cpu")


if __name__ == "__main__":
    policy = make_policy()
    evaluator = Evaluator(
        make_env(), policy, num_trajectories=2, max_steps=20, device="cuda:1"
    )
    episodes = evaluator.evaluate_episodes(seed=7)
    paired_comparison(episodes["episode_reward"], episodes["episode_length"])
    evaluator.shutdown()
    stray_context(allowed=[[1]])

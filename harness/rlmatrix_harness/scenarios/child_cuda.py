"""https://github.com/pytorch/rl/issues/2235: a collector's children use CUDA.

Values are checked, because some hosts hand over shared CUDA tensors as zeros and raise nothing.
"""

import functools

import torch
from tensordict import TensorDict

from rlmatrix_harness.scenarios.common import EPISODE_LENGTH, CountingEnv, collect, linear_policy
from rlmatrix_harness.scenarios.compat import MultiSyncCollector

_DEVICE = "cuda:0"
# Both are exact in any floating-point format.
_WEIGHT = 1 / 128
_BIAS = 1 / 4


def run(workers: int, batches: int, *, only_policy: bool) -> None:
    """Collect on the GPU, and check the values. With `only_policy`, all else is on the CPU."""
    rest = "cpu" if only_policy else _DEVICE
    policy = linear_policy(_DEVICE)
    torch.nn.init.constant_(policy.module.weight, _WEIGHT)
    torch.nn.init.constant_(policy.module.bias, _BIAS)
    frames_per_batch = workers * EPISODE_LENGTH
    collector = MultiSyncCollector(
        [functools.partial(CountingEnv, rest)] * workers,
        policy=policy,
        frames_per_batch=frames_per_batch,
        total_frames=frames_per_batch * batches,
        policy_device=_DEVICE,
        env_device=rest,
        storing_device=rest,
        cat_results="stack",
    )
    collect(collector, _check)


def _check(batch: TensorDict) -> None:
    counts = torch.arange(1.0, EPISODE_LENGTH + 1).unsqueeze(-1)
    action = counts * CountingEnv.observation_size * _WEIGHT + _BIAS
    for key, expected in (("observation", counts), ("action", action)):
        received = batch[key].cpu()
        if not torch.allclose(received, expected.expand_as(received), atol=1e-3):
            how = "wrong numbers" if received.any() else "all zeros"
            raise ValueError(f"wrong values received from a CUDA child: {key} is {how}")

"""https://github.com/pytorch/rl/issues/2346: every device is `cpu`, and the GPU fills up."""

import contextlib

from torchrl.data import MultiStep
from torchrl.envs import EnvCreator, ExplorationType, ParallelEnv

from rlmatrix_harness import events
from rlmatrix_harness.ballast import leave_room_for
from rlmatrix_harness.scenarios.common import CountingEnv, collect, linear_policy
from rlmatrix_harness.scenarios.compat import MultiAsyncCollector

_STEPS_PER_BATCH = 10


def run(collectors: int, workers: int, room: int, batches: int, *, hide_gpu: bool) -> None:
    """Collect on the CPU while the GPU has `room` for only so many contexts. 0 leaves it empty."""
    events.fact(needs_no_context=True)
    fills_the_gpu = room > 0 and not hide_gpu
    with leave_room_for(room) if fills_the_gpu else contextlib.nullcontext():
        frames_per_batch = workers * _STEPS_PER_BATCH
        collector = MultiAsyncCollector(
            [ParallelEnv(workers, EnvCreator(CountingEnv))] * collectors,
            policy=linear_policy("cpu"),
            frames_per_batch=frames_per_batch,
            total_frames=frames_per_batch * collectors * batches,
            exploration_type=ExplorationType.RANDOM,
            device="cpu",
            storing_device="cpu",
            split_trajs=False,
            postproc=MultiStep(gamma=0.99, n_steps=5),
        )
        collect(collector)

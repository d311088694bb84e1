# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""incomplete trajectory, with collector=sync, trajs_per_batch=2, frames_per_batch=13,
calls=next+reset_one+next."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def incomplete_trajectory(delivered):
    """`trajs_per_batch`: each is a whole trajectory, from its start until done."""
    for batch in delivered:
        steps = batch["next", "step_count"].flatten().tolist()  # 0 is padding
        for step, after in zip([0, *steps], steps):
            assert after in (0, 1, step + 1), f"expected step {step + 1}, got {after}"


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=4))


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    delivered = []
    collector = MultiSyncCollector(
        [make_env] * 2, frames_per_batch=13, trajs_per_batch=2
    )
    delivered += [collector.next().clone()]
    collector.reset([True, False])
    delivered += [collector.next().clone()]
    collector.shutdown()
    incomplete_trajectory(delivered)
    os._exit(0)

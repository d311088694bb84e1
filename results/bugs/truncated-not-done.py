# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong done flags, with collector=sync, set_truncated."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def wrong_done_flags(delivered):
    """EnvBase.step: "done" is set where "terminated" or "truncated" is."""
    for step in (batch["next"].reshape(-1) for batch in delivered):
        ended, done = step["terminated"] | step["truncated"], step["done"]
        assert done.equal(ended), f"expected done to be {ended.T}, got {done.T}"


def make_env():
    env = TransformedEnv(PendulumEnv(), StepCounter(max_steps=4))
    env.add_truncated_keys()
    return env


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    delivered = []
    collector = MultiSyncCollector(
        [make_env] * 2, frames_per_batch=12, total_frames=48, set_truncated=True
    )
    delivered += [batch.clone() for batch in collector]
    collector.shutdown()
    wrong_done_flags(delivered)
    os._exit(0)

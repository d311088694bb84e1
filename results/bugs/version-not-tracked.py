# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong policy version, with collector=sync, track_policy_version."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def wrong_policy_version(delivered):
    """`track_policy_version`: frames are tagged."""
    for batch in delivered:
        keys = [*batch.keys(), *batch["next"].keys()]
        assert "policy_version" in keys, f"expected policy_version, got {keys}"


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=4))


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    delivered = []
    collector = MultiSyncCollector(
        [make_env] * 2, frames_per_batch=12, total_frames=48, track_policy_version=True
    )
    delivered += [batch.clone() for batch in collector]
    collector.shutdown()
    wrong_policy_version(delivered)
    os._exit(0)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong traj ids, with collector=sync, split_trajs."""

import atexit
import multiprocessing
import os

import torch
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def wrong_traj_ids(delivered):
    """Collector Basics, Trajectory IDs: each trajectory has an id of its own."""
    starts = [batch[batch["next", "step_count"][..., 0] == 1] for batch in delivered]
    ids = torch.cat([start["collector", "traj_ids"] for start in starts]).tolist()
    assert len(set(ids)) == len(ids), f"expected a new id for each episode, got {ids}"


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=4))


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    delivered = []
    collector = MultiSyncCollector(
        [make_env] * 2, frames_per_batch=12, total_frames=48, split_trajs=True
    )
    delivered += [batch.clone() for batch in collector]
    collector.shutdown()
    wrong_traj_ids(delivered)
    os._exit(0)

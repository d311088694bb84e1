# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong traj ids, with reset_at_each_iter."""

import torch
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def wrong_traj_ids(delivered):
    """Collector Basics, Trajectory IDs: each trajectory has an id of its own."""
    starts = [batch[batch["next", "step_count"][..., 0] == 1] for batch in delivered]
    ids = torch.cat([start["collector", "traj_ids"] for start in starts]).tolist()
    assert len(set(ids)) == len(ids), f"expected a new id for each episode, got {ids}"


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=5))


if __name__ == "__main__":
    delivered = []
    collector = Collector(
        make_env(), frames_per_batch=12, total_frames=48, reset_at_each_iter=True
    )
    delivered += [batch.clone() for batch in collector]
    collector.shutdown()
    wrong_traj_ids(delivered)

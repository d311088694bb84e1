# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong traj ids, with calls=next+resume+next."""

import copy

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def wrong_traj_ids(delivered):
    """Collector Basics, Trajectory IDs: each trajectory has an id of its own."""
    starts = [batch[batch["next", "step_count"][..., 0] == 1] for batch in delivered]
    ids = torch.cat([start["collector", "traj_ids"] for start in starts]).tolist()
    assert len(set(ids)) == len(ids), f"expected a new id for each episode, got {ids}"


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=5))


def make_collector(first, policy):
    return Collector(make_env(), policy, frames_per_batch=12)


if __name__ == "__main__":
    delivered = []
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = make_collector(0, policy)
    delivered += [collector.next().clone()]
    state = copy.deepcopy(collector.state_dict())
    collector.shutdown()
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = make_collector(50, policy)
    collector.load_state_dict(state)
    delivered += [collector.next().clone()]
    collector.shutdown()
    wrong_traj_ids(delivered)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in rollout > _stack_onto_, with track_policy_version."""

from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv


if __name__ == "__main__":
    collector = Collector(
        PendulumEnv(), frames_per_batch=12, total_frames=48, track_policy_version=True
    )
    for _ in collector:
        pass
    collector.shutdown()

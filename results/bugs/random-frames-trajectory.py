# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""KeyError in _traj_ingest > _check_keys, with policy=outputs, trajs_per_batch=2,
init_random_frames=12, use_buffers=False."""

from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def make_outputs_policy(version=1):
    return TensorDictModule(action_and_logits, ["th"], ["action", "logits"])


def action_and_logits(th):
    return th[..., None], 2 * th[..., None]


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=5))


if __name__ == "__main__":
    policy = make_outputs_policy()
    collector = Collector(
        make_env(),
        policy,
        frames_per_batch=12,
        total_frames=48,
        init_random_frames=12,
        trajs_per_batch=2,
        use_buffers=False,
    )
    for _ in collector:
        pass
    collector.shutdown()

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong policy output, with collector=sync, policy=outputs, replay_buffer=extend."""

import atexit
import multiprocessing
import os

from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


def make_outputs_policy(version=1):
    return TensorDictModule(action_and_logits, ["th"], ["action", "logits"])


def wrong_policy_output(delivered):
    """`policy`: all that it writes is kept with the frame."""
    keys = {key for batch in delivered for key in batch.keys()}
    assert "logits" in keys, f"expected logits, got {keys}"


def action_and_logits(th):
    return th[..., None], 2 * th[..., None]


def make_env():
    return TransformedEnv(PendulumEnv(), StepCounter(max_steps=4))


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    delivered = []
    policy = make_outputs_policy()
    buffer = ReplayBuffer(storage=LazyTensorStorage(400))
    collector = MultiSyncCollector(
        [make_env] * 2,
        policy,
        frames_per_batch=12,
        total_frames=48,
        replay_buffer=buffer,
        extend_buffer=True,
    )
    for _ in collector:
        pass
    collector.shutdown()
    delivered += [buffer.storage[:]] if len(buffer) else []
    wrong_policy_output(delivered)
    os._exit(0)

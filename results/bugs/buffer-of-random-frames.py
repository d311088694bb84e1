# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""in a thread, KeyError in set > _default_get, with policy=outputs,
replay_buffer=extend, init_random_frames=12, calls=start."""

import multiprocessing
import os
import threading
import time
import traceback

from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv


def make_outputs_policy(version=1):
    return TensorDictModule(action_and_logits, ["th"], ["action", "logits"])


def wait_for(buffer, more):
    """Wait until the buffer has grown by so many entries."""
    goal = len(buffer) + more
    while len(buffer) < goal:
        time.sleep(0.1)


def fail(thread):
    """End the program when a thread raises, which Python would only print."""
    traceback.print_exception(thread.exc_value)
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(1)


def action_and_logits(th):
    return th[..., None], 2 * th[..., None]


if __name__ == "__main__":
    threading.excepthook = fail
    policy = make_outputs_policy()
    buffer = ReplayBuffer(storage=LazyTensorStorage(1500))
    collector = Collector(
        PendulumEnv(),
        policy,
        frames_per_batch=12,
        init_random_frames=12,
        replay_buffer=buffer,
        extend_buffer=True,
    )
    collector.start()
    wait_for(buffer, 25)
    collector.async_shutdown()

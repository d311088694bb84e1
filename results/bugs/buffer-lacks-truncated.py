# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong done flags, with collector=sync, replay_buffer=extend,
max_frames_per_traj=4."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import PendulumEnv


def wrong_done_flags(delivered):
    """EnvBase.step: "done" is set where "terminated" or "truncated" is."""
    for step in (batch["next"].reshape(-1) for batch in delivered):
        ended, done = step["terminated"] | step["truncated"], step["done"]
        assert done.equal(ended), f"expected done to be {ended.T}, got {done.T}"


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    delivered = []
    buffer = ReplayBuffer(storage=LazyTensorStorage(400))
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        frames_per_batch=12,
        total_frames=48,
        max_frames_per_traj=4,
        replay_buffer=buffer,
        extend_buffer=True,
    )
    for _ in collector:
        pass
    collector.shutdown()
    delivered += [buffer.storage[:]] if len(buffer) else []
    wrong_done_flags(delivered)
    os._exit(0)

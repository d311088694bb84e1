# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _maybe_set_truncated > _set_str, with collector=sync, set_truncated,
storing_device=cpu.
"""

import multiprocessing
import os
import traceback

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_env():
    env = PendulumEnv()
    env.add_truncated_keys()
    return env


def main():
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [make_env] * 2,
        frames_per_batch=12,
        total_frames=48,
        set_truncated=True,
        storing_device="cpu",
    )
    for _ in collector:
        pass
    collector.shutdown()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

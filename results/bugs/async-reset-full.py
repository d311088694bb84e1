# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""Exception in reset, with collector=async, calls=next+reset."""

import multiprocessing
import os
import traceback

from torchrl.collectors import MultiAsyncCollector
from torchrl.envs import PendulumEnv


def main():
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiAsyncCollector([PendulumEnv] * 2, frames_per_batch=12)
    collector.next()
    collector.reset()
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

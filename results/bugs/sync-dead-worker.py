# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in iterator, with collector=sync, fault=raise."""

import atexit
import multiprocessing
import os
import signal

from torchrl.collectors import MultiSyncDataCollector as MultiSyncCollector
from torchrl.envs import PendulumEnv


class FaultyEnv(PendulumEnv):
    def _step(self, tensordict):
        raise RuntimeError("a staged fault")


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    try:
        collector = MultiSyncCollector(
            [FaultyEnv] * 2, frames_per_batch=12, total_frames=48
        )
        for _ in collector:
            pass
        collector.shutdown()
    except Exception as error:
        print("raised, as it should:", error, flush=True)
        for worker in multiprocessing.active_children():
            worker.kill()
    assert signal.alarm(0), "it hung"
    os._exit(0)

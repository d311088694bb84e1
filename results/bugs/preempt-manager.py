# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""surviving processes, with collector=sync, preemptive_threshold=0.5."""

import atexit
import multiprocessing
import os
import time

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def living_workers():
    deadline = time.monotonic() + 2
    while multiprocessing.active_children() and time.monotonic() < deadline:
        time.sleep(0.05)
    return [worker.name for worker in multiprocessing.active_children()]


def expect(what, expected, got):
    assert got == expected, f"{what}: expected {expected}, got {got}"


def surviving_processes(survivors):
    """shutdown() and close() end all workers."""
    expect("the processes that are left", [], survivors)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector(
        [PendulumEnv] * 2,
        frames_per_batch=12,
        total_frames=48,
        preemptive_threshold=0.5,
    )
    for _ in collector:
        pass
    collector.shutdown()
    survivors = living_workers()
    surviving_processes(survivors)
    os._exit(0)

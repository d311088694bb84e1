# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in _wait_for_ack, with collector=sync, calls=kill+update."""

import atexit
import multiprocessing
import os
import signal

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def kill(worker):
    worker.kill()
    worker.join()


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    try:
        policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
        collector = MultiSyncCollector([PendulumEnv] * 2, policy, frames_per_batch=12)
        kill(collector.procs[0])
        policy.module.weight.data.fill_(2)
        collector.update_policy_weights_()
        collector.shutdown()
    except Exception as error:
        print("raised, as it should:", error, flush=True)
        for worker in multiprocessing.active_children():
            worker.kill()
    assert signal.alarm(0), "it hung"
    os._exit(0)

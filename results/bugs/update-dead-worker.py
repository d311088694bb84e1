# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in _wait_for_ack, with collector=sync, calls=kill+update."""

import multiprocessing
import os
import signal
import traceback

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def make_tiny_policy(version=1):
    return TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])


def kill(worker):
    worker.kill()
    worker.join()


def main():
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    try:
        policy = make_tiny_policy()
        collector = MultiSyncCollector([PendulumEnv] * 2, policy, frames_per_batch=12)
        kill(collector.procs[0])
        policy.module.weight.data.fill_(2)
        collector.update_policy_weights_()
        collector.shutdown()
    except Exception as error:
        print("raised, as it should:", error, flush=True)
        for worker in multiprocessing.active_children():
            worker.kill()
        return


if __name__ == "__main__":
    try:
        main()
        assert signal.alarm(0), "it hung"
    except BaseException:
        traceback.print_exc()
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(1)
    os._exit(0)  # Python's own exit can wait for ever for a collector

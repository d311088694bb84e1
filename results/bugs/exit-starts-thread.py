# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang at exit in shutdown, with collector=sync, ending=exit, calls=next."""

import faulthandler
import multiprocessing

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def main():
    multiprocessing.set_start_method("spawn", force=True)
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = MultiSyncCollector([PendulumEnv] * 2, policy, frames_per_batch=12)
    collector.next()
    collector.shutdown()
    faulthandler.dump_traceback_later(60, exit=True)


if __name__ == "__main__":
    main()

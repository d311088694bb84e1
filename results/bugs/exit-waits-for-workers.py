# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang at exit, with collector=sync, ending=open, calls=next."""

import faulthandler
import multiprocessing

from torchrl.collectors import MultiSyncCollector
from torchrl.envs import PendulumEnv


def main():
    multiprocessing.set_start_method("spawn", force=True)
    collector = MultiSyncCollector([PendulumEnv] * 2, frames_per_batch=12)
    collector.next()
    faulthandler.dump_traceback_later(60, exit=True)


if __name__ == "__main__":
    main()

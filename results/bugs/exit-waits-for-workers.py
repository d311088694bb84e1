# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang at exit, with env=parallel, ending=open, calls=next."""

import faulthandler
import multiprocessing

from torchrl.collectors import Collector
from torchrl.envs import ParallelEnv, PendulumEnv


def make_batch():
    makers = [PendulumEnv, PendulumEnv]
    return ParallelEnv(2, makers)


def main():
    multiprocessing.set_start_method("spawn", force=True)
    collector = Collector(make_batch(), frames_per_batch=12)
    collector.next()
    faulthandler.dump_traceback_later(60, exit=True)


if __name__ == "__main__":
    main()

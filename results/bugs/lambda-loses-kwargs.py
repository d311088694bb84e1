# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""TypeError in __call__, with subject=env, one_maker=lambda."""

import atexit
import multiprocessing
import os

from torchrl.envs import ParallelEnv, PendulumEnv


def make_batch():
    return ParallelEnv(
        2, lambda name: PendulumEnv(), create_env_kwargs=[{"name": 0}, {"name": 1}]
    )


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    env = make_batch()
    data = env.reset()
    for _ in range(4):
        batch, data = env.step_and_maybe_reset(env.rand_action(data))
    env.close()
    os._exit(0)

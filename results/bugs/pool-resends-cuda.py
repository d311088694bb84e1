# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in _share_cuda_, with subject=env, env=process_pool,
own_device=cuda:0."""

import atexit
import multiprocessing
import os
import signal

from torchrl.envs import AsyncEnvPool, PendulumEnv


def make_env():
    return PendulumEnv(device="cuda:0")


def make_batch():
    return AsyncEnvPool([make_env] * 2, backend="multiprocessing")


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    env = make_batch()
    data = env.reset()
    for _ in range(4):
        batch, data = env.step_and_maybe_reset(env.rand_action(data))
    env.close()
    assert signal.alarm(0), "it hung"
    os._exit(0)

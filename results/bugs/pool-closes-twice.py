# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in shutdown, with subject=env, env=process_pool, calls=close."""

import multiprocessing
import os
import signal
import traceback

from torchrl.envs import AsyncEnvPool, PendulumEnv


def make_batch():
    makers = [PendulumEnv, PendulumEnv]
    return AsyncEnvPool(makers, backend="multiprocessing")


def main():
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    env = make_batch()
    data = env.reset()
    env.close()
    env.close(raise_if_closed=False)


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

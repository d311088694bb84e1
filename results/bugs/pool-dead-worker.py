# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""hang in _wait_for_one_and_get, with subject=env, env=process_pool, fault=raise."""

import atexit
import multiprocessing
import os
import signal

from torchrl.envs import AsyncEnvPool, PendulumEnv


class FaultyEnv(PendulumEnv):
    def _step(self, tensordict):
        raise RuntimeError("a staged fault")


def make_batch():
    return AsyncEnvPool([FaultyEnv] * 2, backend="multiprocessing")


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    try:
        env = make_batch()
        data = env.reset()
        for _ in range(4):
            batch, data = env.step_and_maybe_reset(env.rand_action(data))
        env.close()
    except Exception as error:
        print("raised, as it should:", error, flush=True)
        for worker in multiprocessing.active_children():
            worker.kill()
    assert signal.alarm(0), "it hung"
    os._exit(0)

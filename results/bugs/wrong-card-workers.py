# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""stray context, with subject=env, own_device=cuda:1."""

import atexit
import multiprocessing
import os

import torch
from torchrl.envs import ParallelEnv, PendulumEnv


def stray_context(allowed):
    """`device` and its kin say where the work is done, so no other card is needed."""
    cards = range(torch.cuda.device_count())
    got = {card for card in cards if torch._C._cuda_hasPrimaryContext(card)}
    assert got <= set(allowed[0]), f"expected contexts on {allowed[0]}, got {got}"


def make_env():
    return PendulumEnv(device="cuda:1")


def make_batch():
    return ParallelEnv(2, [make_env] * 2)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    env = make_batch()
    data = env.reset()
    for _ in range(4):
        batch, data = env.step_and_maybe_reset(env.rand_action(data))
    env.close()
    stray_context(allowed=[[1], [1]])
    os._exit(0)

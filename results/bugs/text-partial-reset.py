# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""ValueError in _update_during_reset > <listcomp>, with subject=env, observation=text,
calls=reset_one."""

import atexit
import multiprocessing
import os

import torch
from torchrl.data import NonTensor
from torchrl.envs import ParallelEnv, PendulumEnv


class TextEnv(PendulumEnv):
    def __init__(self, device="cpu"):
        super().__init__(device=device)
        self.observation_spec["text"] = NonTensor(shape=(), example_data="text")

    def _reset(self, tensordict, **kwargs):
        return super()._reset(None).to(self.device).set("text", "first")

    def _step(self, tensordict):
        return super()._step(tensordict).to(self.device).set("text", "later")


def make_batch():
    return ParallelEnv(2, [TextEnv] * 2)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    env = make_batch()
    data = env.reset()
    first = torch.tensor([True, False]).reshape(*env.batch_size, 1)
    data.update(env.reset(data.clone().set("_reset", first)))
    env.close()
    os._exit(0)

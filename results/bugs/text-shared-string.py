# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in assert_spawning, with collector=sync, observation=text,
policy_device=each."""

import atexit
import multiprocessing
import os
import signal

import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiSyncCollector
from torchrl.data import NonTensor
from torchrl.envs import PendulumEnv


class TextEnv(PendulumEnv):
    def __init__(self, device="cpu"):
        super().__init__(device=device)
        self.observation_spec["text"] = NonTensor(shape=(), example_data="text")

    def _reset(self, tensordict, **kwargs):
        return super()._reset(None).to(self.device).set("text", "first")

    def _step(self, tensordict):
        return super()._step(tensordict).to(self.device).set("text", "later")


def make_env():
    return TextEnv(device="cpu")


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(120)  # shows where it waits
    policy = TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])
    collector = MultiSyncCollector(
        [make_env] * 2,
        policy,
        env_device="cpu",
        storing_device="cpu",
        frames_per_batch=12,
        total_frames=48,
        policy_device=["cpu", "cuda:0"],
    )
    for _ in collector:
        pass
    collector.shutdown()
    assert signal.alarm(0), "it hung"
    os._exit(0)

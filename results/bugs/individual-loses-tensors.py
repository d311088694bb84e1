# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""KeyError in set > _default_get, with env=parallel, env_sharing=individual,
observation=text, replay_buffer=extend, init_random_frames=12."""

import atexit
import multiprocessing
import os

from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, NonTensor, ReplayBuffer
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
    return ParallelEnv(2, [TextEnv] * 2, share_individual_td=True)


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    buffer = ReplayBuffer(storage=LazyTensorStorage(400))
    collector = Collector(
        make_batch(),
        frames_per_batch=12,
        total_frames=48,
        init_random_frames=12,
        replay_buffer=buffer,
        extend_buffer=True,
    )
    for _ in collector:
        pass
    collector.shutdown()
    os._exit(0)

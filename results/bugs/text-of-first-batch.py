# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""wrong text, with collector=sync, observation=text."""

import atexit
import multiprocessing
import os

from torchrl.collectors import MultiSyncCollector
from torchrl.data import NonTensor
from torchrl.envs import PendulumEnv, StepCounter, TransformedEnv


class TextEnv(PendulumEnv):
    def __init__(self, device="cpu"):
        super().__init__(device=device)
        self.observation_spec["text"] = NonTensor(shape=(), example_data="text")

    def _reset(self, tensordict, **kwargs):
        return super()._reset(None).to(self.device).set("text", "first")

    def _step(self, tensordict):
        return super()._step(tensordict).to(self.device).set("text", "later")


def wrong_text(delivered):
    """NonTensor: what is not a tensor is passed on as the env gave it."""
    for frame in (frame for batch in delivered for frame in batch.reshape(-1)):
        step, text = frame["next", "step_count"].item(), frame["text"]
        due = "first" if step == 1 else "later"
        assert step == 0 or text == due, f"expected the text {due}, got {text}"


def make_env():
    return TransformedEnv(TextEnv(), StepCounter(max_steps=4))


if __name__ == "__main__":
    atexit.register(os._exit, 1)  # Python's own exit can wait for ever
    atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])
    multiprocessing.set_start_method("spawn", force=True)
    delivered = []
    collector = MultiSyncCollector([make_env] * 2, frames_per_batch=12, total_frames=48)
    delivered += [batch.clone() for batch in collector]
    collector.shutdown()
    wrong_text(delivered)
    os._exit(0)

# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in rollout > _reset_batch_size, with observation=text,
reset_at_each_iter."""

from torchrl.collectors import Collector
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


if __name__ == "__main__":
    collector = Collector(
        TextEnv(), frames_per_batch=12, total_frames=48, reset_at_each_iter=True
    )
    for _ in collector:
        pass
    collector.shutdown()

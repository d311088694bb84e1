"""The small environment, policy and collection loop that the scenarios share."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.envs import EnvBase

from rlmatrix_harness import events
from rlmatrix_harness.scenarios.compat import Bounded, Composite, Unbounded

EPISODE_LENGTH = 20


class CountingEnv(EnvBase):
    """Observes its own step count, plus one so that no right value is ever zero."""

    observation_size = 3
    action_size = 2

    def __init__(self, device: str = "cpu") -> None:
        super().__init__(device=device)
        observation = Unbounded(shape=(self.observation_size,), device=device)
        self.observation_spec = Composite(observation=observation, device=device)
        self.action_spec = Bounded(-1, 1, shape=(self.action_size,), device=device)
        self.reward_spec = Unbounded(shape=(1,), device=device)
        self.count = 0

    def observe(self) -> torch.Tensor:
        return torch.ones(self.observation_size, device=self.device) * (self.count + 1)

    def act(self, action: torch.Tensor) -> torch.Tensor:
        """Apply an action, and return its reward."""
        return torch.ones(1, device=self.device)

    def _reset(self, tensordict: TensorDict | None = None, **_options: object) -> TensorDict:
        self.count = 0
        return TensorDict({"observation": self.observe()}, [], device=self.device)

    def _step(self, tensordict: TensorDict) -> TensorDict:
        self.count += 1
        reward = self.act(tensordict["action"])
        done = torch.tensor([self.count >= EPISODE_LENGTH], device=self.device)
        result = {"observation": self.observe(), "reward": reward, "done": done}
        return TensorDict({**result, "terminated": done.clone()}, [], device=self.device)

    def _set_seed(self, seed: int | None) -> None:
        pass


def linear_policy(device: str) -> TensorDictModule:
    layer = torch.nn.Linear(CountingEnv.observation_size, CountingEnv.action_size, device=device)
    return TensorDictModule(layer, in_keys=["observation"], out_keys=["action"])


def collect(collector: Any, on_batch: Callable[[TensorDict], None] | None = None) -> None:
    events.phase("collecting")
    frames = 0
    for batch in collector:
        frames += batch.numel()
        events.step(frames)
        if on_batch:
            on_batch(batch)
    events.phase("shutdown")
    collector.shutdown()

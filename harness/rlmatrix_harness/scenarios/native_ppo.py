"""https://github.com/pytorch/rl/issues/4142: PPO on CUDA, with native geometry code in the step."""

import math
from collections.abc import Callable

import numpy
import torch
import trimesh
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torch import nn
from torchrl.envs import ParallelEnv, StepCounter, TransformedEnv
from torchrl.modules import ProbabilisticActor, TanhNormal, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from rlmatrix_harness import events
from rlmatrix_harness.scenarios.common import CountingEnv
from rlmatrix_harness.scenarios.compat import Collector

_DEVICE = "cuda:0"
_OFF_THE_EDGES = numpy.array([0.01, 0.02, 0.03])  # so that each ray hits one triangle
_STEPS_PER_BATCH = 64
_EPOCHS = 2
_HIDDEN = 64


class RayEnv(CountingEnv):
    """An agent inside a sphere, which sees the distance to the wall along eight rays."""

    observation_size = 8
    action_size = 3

    def __init__(self) -> None:
        super().__init__(_DEVICE)
        self.wall = trimesh.creation.icosphere(subdivisions=2, radius=4)
        self.rays = trimesh.unitize(trimesh.creation.box().vertices + _OFF_THE_EDGES)
        self.position = torch.zeros(3, device=_DEVICE)
        self.speed = torch.full((3,), 0.1, device=_DEVICE)
        self.steps_taken = 0

    def act(self, action: torch.Tensor) -> torch.Tensor:
        self.steps_taken += 1
        events.step(self.steps_taken)
        self.position = (self.position + action * self.speed).clamp(-2, 2)
        return -(self.position * self.position).sum().reshape(1)

    def observe(self) -> torch.Tensor:
        origins = numpy.tile(self.position.cpu().numpy(), (len(self.rays), 1))
        points, rays, _ = self.wall.ray.intersects_location(origins, self.rays)
        distances = numpy.zeros(len(self.rays), dtype=numpy.float32)
        distances[rays] = numpy.linalg.norm(points - origins[rays], axis=1)
        return torch.as_tensor(distances, device=_DEVICE) * self.speed[0]


def _network(outputs: int, *tail: nn.Module) -> nn.Module:
    layers = [nn.Linear(RayEnv.observation_size, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, outputs)]
    return nn.Sequential(*layers, *tail).to(_DEVICE)


def run(
    workers: int, steps: int, make_env: Callable[[], RayEnv] = RayEnv, **collector_options: bool
) -> None:
    """Train until each environment has taken `steps`, however many run side by side."""
    parameters = _network(2 * RayEnv.action_size, NormalParamExtractor())
    actor = ProbabilisticActor(
        TensorDictModule(parameters, in_keys=["observation"], out_keys=["loc", "scale"]),
        in_keys=["loc", "scale"],
        distribution_class=TanhNormal,
        return_log_prob=True,
    )
    critic = ValueOperator(_network(1), in_keys=["observation"])
    advantage = GAE(gamma=0.99, lmbda=0.95, value_network=critic).to(_DEVICE)
    loss = ClipPPOLoss(actor, critic).to(_DEVICE)
    optimiser = torch.optim.Adam(loss.parameters(), lr=3e-4)

    def update(batch: TensorDict) -> None:
        with torch.no_grad():
            advantage(batch)
        terms = loss(batch.reshape(-1))
        total = terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]
        if not total.isfinite().all():
            raise ArithmeticError("the PPO loss is not finite")
        optimiser.zero_grad()
        total.backward()
        optimiser.step()

    frames_per_batch = _STEPS_PER_BATCH * max(workers, 1)
    batches = math.ceil(steps / _STEPS_PER_BATCH)
    env = ParallelEnv(workers, make_env) if workers else make_env()
    collector = Collector(
        TransformedEnv(env, StepCounter()),
        policy=actor,
        frames_per_batch=frames_per_batch,
        total_frames=frames_per_batch * batches,
        device=_DEVICE,
        **collector_options,
    )
    events.phase("collecting")
    for number, batch in enumerate(collector, start=1):
        for _ in range(_EPOCHS):
            update(batch)
        events.fact(updates=number * _EPOCHS)
    events.phase("shutdown")
    collector.shutdown()

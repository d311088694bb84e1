"""native-ppo for a given time, with more of what pytorch/rl#4142's environment did in a step."""

import functools
import gc
import itertools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import torch
from tensordict import TensorDict

from rlmatrix_harness.scenarios import native_ppo

_DEVICE = "cuda:0"
_LARGEST_BLOCK = 2**20  # elements, so that blocks come from both of the allocator's pools


class BusyEnv(native_ppo.RayEnv):
    """In each step, also runs native code in `threads` and allocates `churn` blocks on the GPU."""

    def __init__(self, threads: int, churn: int, episode_steps: int, first_step: int) -> None:
        super().__init__()
        self.churn = churn
        self.episode_steps = episode_steps
        self.steps_taken = first_step
        self.threads = threads
        self.pool = ThreadPoolExecutor(max(1, threads))
        self.chance = random.Random(f"{os.environ['RLMATRIX_SEED']} {first_step}")
        self.wall.ray.intersects_any(numpy.zeros_like(self.rays), self.rays)  # builds its index

    def native_work(self) -> None:
        """Use NumPy's BLAS and its sort, which let go of the GIL and so run beside CUDA's calls."""
        corners = numpy.array(self.wall.vertices)
        numpy.sort(corners @ corners.T, axis=None)

    def _step(self, tensordict: TensorDict) -> TensorDict:
        futures = [self.pool.submit(self.native_work) for _ in range(self.threads)]
        sizes = (self.chance.randint(1, _LARGEST_BLOCK) for _ in range(self.churn))
        blocks = [torch.ones(size, device=_DEVICE) * self.speed[0] for size in sizes]
        result = super()._step(tensordict)
        del blocks
        for future in futures:
            future.result()
        for key in ("done", "terminated"):
            result[key] = torch.tensor([self.count >= self.episode_steps], device=_DEVICE)
        return result

    def _reset(self, tensordict: TensorDict | None = None, **options: object) -> TensorDict:
        if self.churn:
            gc.collect(1)
            torch.cuda.empty_cache()
        return super()._reset(tensordict, **options)


def run(
    workers: int, steps: int, duration: float, *, no_cuda_sync: bool, **env_settings: int
) -> None:
    """Train for `duration` seconds, in rounds of `steps`.

    Each round has a new collector, since the report's crashes came early.
    """
    end = time.monotonic() + duration
    options = {"no_cuda_sync": True} if no_cuda_sync else {}  # which older releases lack
    for first_step in itertools.count(0, steps):
        make_env = functools.partial(BusyEnv, **env_settings, first_step=first_step)
        native_ppo.run(workers, steps, make_env, **options)
        if time.monotonic() >= end:
            return

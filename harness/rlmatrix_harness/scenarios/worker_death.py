"""A collector's worker exits in a step. The collector should raise, and not wait for ever."""

import multiprocessing
import os

import torch

from rlmatrix_harness import events
from rlmatrix_harness.scenarios.common import EPISODE_LENGTH, CountingEnv, linear_policy
from rlmatrix_harness.scenarios.compat import MultiSyncCollector

_DIED = "worker-died"  # a file, which the parent can check whatever the collector does


class DyingEnv(CountingEnv):
    """Ends its process in the middle of a step."""

    steps_left = EPISODE_LENGTH + 5  # into the second batch

    def act(self, action: torch.Tensor) -> torch.Tensor:
        self.steps_left -= 1
        if not self.steps_left:
            open(_DIED, "x").close()
            events.emit("planned_exit")
            os._exit(1)
        return super().act(action)


def run(workers: int) -> None:
    """Collect with one worker that dies, and fail unless the collector then raises."""
    healthy_envs = [CountingEnv] * (workers - 1)
    collector = MultiSyncCollector(
        [DyingEnv, *healthy_envs],
        policy=linear_policy("cpu"),
        frames_per_batch=workers * EPISODE_LENGTH,
        total_frames=workers * EPISODE_LENGTH * 3,
        cat_results="stack",
    )
    events.phase("collecting")
    try:
        for number, batch in enumerate(collector, start=1):
            events.step(number * batch.numel())
    except Exception as error:
        if not os.path.exists(_DIED):
            raise
        events.fact(collector_raised=repr(error)[:300])
    else:
        raise AssertionError("the collector finished although a worker had died")
    # How a broken collector shuts down is another question, so it must not decide this one.
    events.phase("shutdown")
    for child in multiprocessing.active_children():
        child.kill()
        child.join()
    os._exit(0)

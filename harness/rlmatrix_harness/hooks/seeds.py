"""Seeds the top process's generators with the trial's seed, as the workload imports them."""

from rlmatrix_harness.hooks.imports import after_import


def install(seed: int) -> None:
    after_import("random", lambda random: random.seed(seed))
    after_import("numpy.random", lambda random: random.seed(seed))
    after_import("torch", lambda torch: torch.manual_seed(seed))

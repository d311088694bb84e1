"""A user's env: whether it is fit to judge by, and what a collector over it must deliver."""

from rlmatrix_harness.stress.program import Checks, Program, Subject
from rlmatrix_harness.stress.subjects import collector_checks

# The calls that suit a user's env: those that need no weights, and no state that only it has.
CALLS = ("next", "iterate", "soak", "reset", "reset_one", "beside", "restart", "shutdown")
_CHECKS_OF_FITNESS = ("env_breaks_its_specs", "env_reuses_memory", "env_ignores_its_seed")
_CHECKS_OF_ANY_ENV = (
    "lost_or_repeated_frames",
    "missing_envs",
    "wrong_traj_ids",
    "rows_out_of_order",
    "wrong_split",
    "wrong_batch_size",
    "growth_with_batches",
    "left_after_shutdown",
)


def checks_for(program: Program) -> Checks:
    """Return the checks of the user's env itself, or of a collector over it."""
    if program.settings.subject == "fitness":
        return {name: {} for name in _CHECKS_OF_FITNESS}
    usual = collector_checks.checks_for(program)
    checks = {name: expected for name, expected in usual.items() if name in _CHECKS_OF_ANY_ENV}
    if program.model.batches:
        if program.settings.set_truncated:  # an env itself may mean to set a flag without ending
            checks["flags_disagree"] = {"ends": ["truncated"]}
        checks["differs_from_the_env"] = {}
    return checks


def _begin(program: Program) -> None:
    """Use the env once, so that its own exception is not taken for a broken check."""
    program.add("env = make_users_env()", "env.reset()")


def _end(program: Program) -> None:
    program.add("env.close()")


FITNESS = Subject(begin=_begin, end=_end, checks=checks_for, usual_calls=(), variable="env")

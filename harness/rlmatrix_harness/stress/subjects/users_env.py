"""A user's env: whether it is fit to judge by, and what a collector over it must deliver."""

from rlmatrix_harness.stress.program import Checks, Program, Subject
from rlmatrix_harness.stress.subjects import collector_shape

# Those that need no weights, and no state that only the user's env has.
CALLS = ("next", "iterate", "soak", "reset", "reset_one", "beside", "restart", "shutdown")
_OF_THE_ENV = ("env_breaks_its_specs", "env_reuses_memory", "env_ignores_its_seed")
_OF_ANY_FRAME = (
    *("lost_or_repeated_frames", "missing_envs", "wrong_traj_ids", "rows_out_of_order"),
    *("wrong_split", "wrong_batch_size", "growth_with_batches", "left_after_shutdown"),
)


def checks(program: Program) -> Checks:
    if program.case.subject == "fitness":
        return {name: {} for name in _OF_THE_ENV}
    usual = collector_shape.checks(program)
    found = {name: expected for name, expected in usual.items() if name in _OF_ANY_FRAME}
    if program.model.batches:
        if program.case.set_truncated:  # an env itself may mean to set a flag without ending
            found["flags_disagree"] = {"ends": ["truncated"]}
        found["differs_from_the_env"] = {}
    return found


def _begin(program: Program) -> None:
    """Use the env once, so that its own exception is not taken for a broken check."""
    program.add("env = make_users_env()", "env.reset()")


def _end(program: Program) -> None:
    program.add("env.close()")


FITNESS = Subject(_begin, _end, checks, usual_calls=(), variable="env")

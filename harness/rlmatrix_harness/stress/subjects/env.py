"""SerialEnv, ParallelEnv and AsyncEnvPool, used without a collector."""

from rlmatrix_harness.stress.options import POOLS, Settings
from rlmatrix_harness.stress.program import INDENT, Checks, Model, Program, Subject, indented
from rlmatrix_harness.stress.subjects import parts

_STEPS = 4  # of each env in a batch
# The loops that take a batch. In the second, a step is only of the env `one`.
_ALL_AT_ONCE = f"for _ in range({_STEPS}):"
_IN_TURN = f"for one in [slice(0, 1), slice(1, 2)] * {_STEPS}:"
_MARK_ONE = ('data["_step"] = torch.zeros(2, dtype=torch.bool)', 'data["_step"][one] = True')


def _begin(program: Program) -> None:
    settings = program.settings
    if settings.env == "plain":  # which alone would test nothing of TorchRL's batching
        settings.env = "parallel"
    maker = parts.define_whole_env(program, {"seconds": 0.01})
    program.add(f"env = {parts.new_env(program, maker, 0)}")
    if program.form.has_policy:
        program.add(f"policy = {parts.policy_maker(program)}()")
    program.add("data = env.reset()")


def _checks_for(program: Program) -> Checks:
    settings = program.settings
    model = program.model
    if not model.batches:
        return {}
    checks = parts.checks_of_any_frame(settings, explores=False)
    del checks["wrong_exploration"]
    checks["lost_or_repeated_frames"] = {}
    checks["wrong_done_flags"] = parts.episode_ends(settings)
    checks["wrong_reset"] = {"asked": model.resets, "allowed": model.partial_resets}
    checks["missing_envs"] = {"names": [0, 1]}
    checks["wrong_batch_size"] = {"sizes": [2 * _STEPS] * model.batches}
    if not model.has_called("send"):
        checks["rows_out_of_order"] = {"names": [0, 1]}
    only_partial = sorted(set(model.partial_resets) - set(model.resets))
    if only_partial:
        checks["wrong_partial_reset"] = {"batches": only_partial, "env": 0}
    if settings.batch_device:
        checks["wrong_storing_device"] = {"device": settings.batch_device}
    if model.seeded_before is not None and model.batches > model.seeded_before:
        checks["wrong_seeds"] = {}
    return checks


def _end(program: Program) -> None:
    parts.finish(program, close)


SUBJECT = Subject(begin=_begin, end=_end, checks=_checks_for, usual_calls=("step",), variable="env")


def _is_batched_env(settings: Settings, model: Model) -> bool:
    return not model.is_closed and settings.env not in POOLS


def _is_bare_batched_env(settings: Settings, model: Model) -> bool:
    """Whether the program holds the batched env itself, and not a transform around it."""
    return _is_batched_env(settings, model) and settings.transform != "outer"


def _is_pool(settings: Settings, model: Model) -> bool:
    return not model.is_closed and settings.env in POOLS and settings.transform != "outer"


def _may_step_in_turn(settings: Settings, model: Model) -> bool:
    return _is_bare_batched_env(settings, model) and not settings.env_batch_size


def _may_reopen(settings: Settings, model: Model) -> bool:
    # Its members start anew, so none of their frames may have been taken.
    return _is_bare_batched_env(settings, model) and _is_untouched(settings, model)


def _is_untouched(_settings: Settings, model: Model) -> bool:
    return not model.is_closed and not model.called


def _may_reset_one(settings: Settings, model: Model) -> bool:
    return _is_batched_env(settings, model) and settings.done != "nested"


def _with_action(program: Program) -> str:
    """Return the source of `data` with an action in it."""
    return "policy(data)" if program.form.has_policy else "env.rand_action(data)"


def _take_steps(program: Program, *lines: str, loop: str = _ALL_AT_ONCE) -> None:
    """Add a loop that delivers one batch, given the lines of one step."""
    program.add(loop, *indented(lines))
    program.record_batch(program.model.batches, INDENT)
    program.model.deliver()


@SUBJECT.op(weight=4, when=parts.is_open)
def step(program: Program) -> None:
    _take_steps(program, f"batch, data = env.step_and_maybe_reset({_with_action(program)})")


@SUBJECT.op(weight=2, when=parts.is_open)
def step_apart(program: Program) -> None:
    """Step, and then reset the envs that are done, in two calls."""
    _take_steps(
        program,
        f"batch = env.step({_with_action(program)})",
        "data = env.maybe_reset(step_mdp(batch))",
    )


@SUBJECT.op(weight=1.5, when=_may_step_in_turn)
def step_one(program: Program) -> None:
    """Step one env at a time with its resets, by the mask `_step`."""
    program.require_release(0, 6)
    _take_steps(
        program,
        *_MARK_ONE,
        f"batch, after = env.step_and_maybe_reset({_with_action(program)}.clone())",
        "batch, data[one] = batch[one], after[one]",
        'data.pop("_step")',
        loop=_IN_TURN,
    )


@SUBJECT.op(weight=1.5, when=_may_step_in_turn)
def step_one_apart(program: Program) -> None:
    """Step one env at a time by the mask `_step`, and reset it in another call."""
    program.require_release(0, 6)
    _take_steps(
        program,
        *_MARK_ONE,
        f"batch = env.step({_with_action(program)}.clone())[one]",
        "data[one] = step_mdp(batch)",
        'data = env.maybe_reset(data.exclude("_step"))',
        loop=_IN_TURN,
    )


@SUBJECT.op(weight=1.5, when=_may_step_in_turn)
def step_view(program: Program) -> None:
    """Step one env at a time, through a slice of the batched env."""
    program.require_release(0, 14)
    _take_steps(
        program,
        f"given = {_with_action(program)}[one].clone()",
        "batch, data[one] = env[one].step_and_maybe_reset(given)",
        loop=_IN_TURN,
    )


@SUBJECT.op(weight=2, when=parts.is_open)
def rollout(program: Program) -> None:
    """Take a batch in one call, which begins with a reset, and then reset for the next call."""
    policy = "policy" if program.form.has_policy else "None"
    program.model.resets.append(program.model.batches)
    program.take_batch(f"env.rollout({_STEPS}, {policy}, break_when_any_done=False)")
    reset(program)


@SUBJECT.op(weight=4, when=_is_pool)
def send(program: Program) -> None:
    """Step a pool through its asynchronous calls."""
    _take_steps(
        program,
        f"env.async_step_and_maybe_reset_send({_with_action(program)})",
        "batch, data = env.async_step_and_maybe_reset_recv(min_get=2)",
    )


@SUBJECT.op(weight=3, when=_is_pool)
def receive_each(program: Program) -> None:
    """Step a pool, and take each env's result as soon as it is there."""
    program.require_release(0, 14)
    _take_steps(
        program,
        f"env.async_step_and_maybe_reset_send({_with_action(program)})",
        "batch, data = one_by_one(env.async_step_and_maybe_reset_recv)",
    )


@SUBJECT.op(weight=4, when=_may_reopen)
def reopen(program: Program) -> None:
    """Close it, change its settings, and start it again."""
    program.require_release(0, 11)
    program.add("env.close()", "env.configure_parallel(num_sub_threads=1, non_blocking=False)")
    program.add("env.start()", "data = env.reset()")


@SUBJECT.op(weight=1, when=parts.is_open)
def reset(program: Program) -> None:
    program.add("data = env.reset()")
    program.model.resets.append(program.model.batches)


@SUBJECT.op(weight=2.5, when=_may_reset_one)
def reset_one(program: Program) -> None:
    program.add("first = torch.tensor([True, False]).reshape(*env.batch_size, 1)")
    program.add('data.update(env.reset(data.clone().set("_reset", first)))')
    program.model.partial_resets.append(program.model.batches)


@SUBJECT.op(weight=1, when=_is_batched_env)
def seed(program: Program) -> None:
    program.add("env.set_seed(7)")
    program.model.seeded_before = program.model.batches


@SUBJECT.op(weight=1, when=_is_batched_env)
def reload(program: Program) -> None:
    program.add("env.load_state_dict(env.state_dict())")


@SUBJECT.op(weight=0.8, when=_is_batched_env)
def ask(program: Program) -> None:
    """Read an attribute of each member, and call a method of each."""
    program.add("list(env.clock)", "env.observe()")


@SUBJECT.op(weight=0.7, when=_is_untouched)
def fake(program: Program) -> None:
    """Make data from the specs, as a collector does for its buffers."""
    program.add("env.fake_tensordict()", "env.full_action_spec.rand()")


@SUBJECT.op(weight=0.3, when=parts.is_open)
def close(program: Program) -> None:
    if program.model.is_closed:
        program.require_release(0, 8)
        program.close("env.close(raise_if_closed=False)")
    else:
        program.close("env.close()")


SUBJECT.add_aging_op("step", calls=["step"], rounds=200, weight=2)
SUBJECT.add_aging_op("reset", calls=["reset"], rounds=400, weight=1)

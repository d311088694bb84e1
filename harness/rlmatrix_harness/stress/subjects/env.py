"""SerialEnv, ParallelEnv and AsyncEnvPool, used without a collector."""

from rlmatrix_harness.stress.options import POOLS, Settings
from rlmatrix_harness.stress.program import Checks, Model, Program, Subject
from rlmatrix_harness.stress.subjects import parts

_STEPS = 4


def _begin(program: Program) -> None:
    case = program.case
    if case.env == "plain":  # which alone would test nothing of TorchRL's batching
        case.env = "parallel"
    maker = parts.whole_env(program, {"seconds": 0.01})
    program.add(f"env = {parts.made(program, maker, 0)}")
    if program.form.has_policy:
        program.add(f"policy = {parts.policy_maker(program)}()")
    program.add("data = env.reset()")


def _checks(program: Program) -> Checks:
    case, model = program.case, program.model
    if not model.batches:
        return {}
    checks = parts.checks_of_any_frame(case, explores=False)
    del checks["wrong_exploration"]
    checks["lost_or_repeated_frames"] = {}
    checks["wrong_done_flags"] = parts.episode_ends(case)
    checks["wrong_reset"] = {"asked": model.resets, "allowed": model.partial_resets}
    checks["missing_envs"] = {"names": [0, 1]}
    checks["wrong_batch_size"] = {"sizes": [2 * _STEPS] * model.batches}
    if not model.has_called("send"):
        checks["rows_out_of_order"] = {"names": [0, 1]}
    if alone := sorted({*model.partial_resets} - {*model.resets}):
        checks["wrong_partial_reset"] = {"batches": alone, "env": 0}
    if model.seeded_before is not None and model.batches > model.seeded_before:
        checks["wrong_seeds"] = {}
    return checks


def _end(program: Program) -> None:
    parts.finish(program, close)


SUBJECT = Subject(_begin, _end, _checks, usual_calls=("step",), variable="env")


def _is_batched_env(case: Settings, model: Model) -> bool:
    return not model.is_closed and case.env not in POOLS


def _acting(program: Program) -> str:
    return "policy(data)" if program.form.has_policy else "env.rand_action(data)"


def _take_steps(program: Program, *lines: str) -> None:
    program.add(f"for _ in range({_STEPS}):", *(f"    {line}" for line in lines))
    program.record_batch(program.model.batches, "    ")
    program.model.deliver()


@SUBJECT.op(4, parts.is_open)
def step(program: Program) -> None:
    _take_steps(program, f"batch, data = env.step_and_maybe_reset({_acting(program)})")


@SUBJECT.op(2, parts.is_open)
def step_apart(program: Program) -> None:
    """Step, and then reset the envs that are done, in two calls."""
    _take_steps(
        program, f"batch = env.step({_acting(program)})", "data = env.maybe_reset(step_mdp(batch))"
    )


@SUBJECT.op(2, parts.is_open)
def rollout(program: Program) -> None:
    model, policy = program.model, "policy" if program.form.has_policy else "None"
    model.resets.append(model.batches)
    program.take_batch(f"env.rollout({_STEPS}, {policy}, break_when_any_done=False)")
    reset(program)


@SUBJECT.op(4, lambda case, model: not model.is_closed and case.env in POOLS)
def send(program: Program) -> None:
    """Step a pool through its asynchronous calls."""
    _take_steps(
        program,
        f"env.async_step_and_maybe_reset_send({_acting(program)})",
        "batch, data = env.async_step_and_maybe_reset_recv(min_get=2)",
    )


@SUBJECT.op(1, parts.is_open)
def reset(program: Program) -> None:
    program.add("data = env.reset()")
    program.model.resets.append(program.model.batches)


@SUBJECT.op(2.5, lambda case, model: _is_batched_env(case, model) and case.done != "nested")
def reset_one(program: Program) -> None:
    program.add("first = torch.tensor([True, False]).reshape(*env.batch_size, 1)")
    program.add('data.update(env.reset(data.clone().set("_reset", first)))')
    program.model.partial_resets.append(program.model.batches)


@SUBJECT.op(1, _is_batched_env)
def seed(program: Program) -> None:
    program.add("env.set_seed(7)")
    program.model.seeded_before = program.model.batches


@SUBJECT.op(1, _is_batched_env)
def reload(program: Program) -> None:
    program.add("env.load_state_dict(env.state_dict())")


@SUBJECT.op(0.5, _is_batched_env)
def ask(program: Program) -> None:
    """Read an attribute of each member."""
    program.add("list(env.clock)")


@SUBJECT.op(0.7, lambda _case, model: not model.is_closed and not model.called)
def fake(program: Program) -> None:
    """Make data from the specs, as a collector does for its buffers."""
    program.add("env.fake_tensordict()", "env.full_action_spec.rand()")


@SUBJECT.op(0.3, parts.is_open)
def close(program: Program) -> None:
    if program.model.is_closed:
        program.needs_release(0, 8)
    program.close("env.close(raise_if_closed=False)" if program.model.is_closed else "env.close()")


SUBJECT.age("step", "step", rounds=200, weight=2)
SUBJECT.age("reset", "reset", rounds=400, weight=1)

"""AsyncBatchedCollector: envs that step at their own pace, and a server for their policy."""

from rlmatrix_harness.stress.options import GPUS, Settings
from rlmatrix_harness.stress.program import Checks, Model, Program, Subject, call, literal
from rlmatrix_harness.stress.subjects import parts

_BATCHES = 4


def _begin(program: Program) -> None:
    case = program.case
    lag = {"late": [0, 1], "seconds": 0.01, "slow_steps": 10**6}  # so that a buffer does not fill
    maker = parts.single_env(program, lag)
    arguments = {"policy_factory": parts.policy_maker(program)}
    if not case.policy_factory:
        program.add(f"policy = {parts.policy_maker(program)}()")
        arguments = {"policy": "policy"}
    arguments["frames_per_batch"] = literal(case.frames_per_batch)
    if "iterate" in program.calls:
        arguments["total_frames"] = literal(_BATCHES * case.frames_per_batch)
    arguments["env_backend"] = literal("multiprocessing" if case.processes else "threading")
    arguments |= parts.exchange(case, "env_exchange") | parts.postproc(case)
    if case.exchange == "slots":
        program.needs_release(0, 15)
    if case.trajs_per_batch:
        arguments["yield_completed_trajectories"] = "True"
    if case.exploration_type:
        arguments["exploration_type"] = "ExplorationType.MEAN"
    if case.device:
        arguments["device"] = literal(case.device)
    if case.replay_buffer:
        parts.make_buffer(program)
        arguments["replay_buffer"] = "buffer"
    envs = f"[{parts.unmade(program, maker, 0)}, {parts.unmade(program, maker, 1)}]"
    if case.create_env_kwargs:
        envs, arguments["create_env_kwargs"] = f"[{maker}] * 2", '[{"name": 0}, {"name": 1}]'
    program.add(f"collector = {call('AsyncBatchedCollector', envs, **arguments)}")


def _end(program: Program) -> None:
    parts.finish(program, shutdown)
    if program.case.replay_buffer:
        program.record("frames", "frames_in(buffer[:], 0) if len(buffer) else []")
        program.record("texts", "texts_in(buffer[:], 0) if len(buffer) else []")


def _checks(program: Program) -> Checks:
    case, model = program.case, program.model
    checks: Checks = {"ran_while_paused": {}} if model.has_called("pause") else {}
    if not model.batches and not model.has_called("start"):
        return checks
    checks |= parts.checks_of_any_frame(case, explores=not case.exploration_type)
    if not case.exploration_type:  # for which its first releases promise no default
        del checks["wrong_exploration"]
    checks |= {"lost_or_repeated_frames": {}, "wrong_reset": {}, "wrong_random_frames": {}}
    checks["wrong_done_flags"] = parts.episode_ends(case)
    if case.trajs_per_batch:
        checks["incomplete_trajectory"] = {}
    elif case.replay_buffer:
        checks["too_few_frames"] = {"least": case.frames_per_batch * model.batches}
    else:
        checks["wrong_batch_size"] = {"sizes": [case.frames_per_batch] * model.batches}
    if case.device:
        checks["wrong_policy_device"] = {"on_gpu": [0, 1] if case.device in GPUS else []}
    return checks


SUBJECT = Subject(_begin, _end, _checks, usual_calls=("iterate",), variable="collector")


def _is_idle(_case: Settings, model: Model) -> bool:
    return not (model.is_closed or model.has_called("start", "iterate"))


@SUBJECT.op(5, _is_idle)
def next_(program: Program) -> None:
    parts.take_next(program)


@SUBJECT.op(2, lambda case, model: _is_idle(case, model) and not model.batches)
def iterate(program: Program) -> None:
    if program.reads_batches and not program.case.replay_buffer:
        program.add("for number, batch in enumerate(collector):")
        program.record_batch("number", "    ")
    else:
        program.add("for _ in collector:", "    pass")
    program.show_progress("    ")
    program.model.deliver(_BATCHES)


def _wait(program: Program) -> None:
    program.add("time.sleep(1)" if program.has_fatal_fault else "wait_for(buffer, 24)")


@SUBJECT.op(8, lambda c, m: _is_idle(c, m) and not m.batches and parts.may_run_free(c))
def start(program: Program) -> None:
    program.add("collector.start()")
    _wait(program)


@SUBJECT.op(1.5, lambda _case, model: not model.is_closed and not model.has_called("iterate"))
def pause(program: Program) -> None:
    program.needs_release(0, 14)
    is_running = program.model.has_called("start")
    program.add("with collector.pause():")
    if is_running and "paused" in program.form.records:
        program.add("    before = len(buffer)")
    program.add("    time.sleep(0.3)")
    if is_running:
        program.record("paused", "[(before, len(buffer))]", "    ")
        _wait(program)


@SUBJECT.op(0.5, _is_idle)
def describe(program: Program) -> None:
    program.add("collector.stats()", "collector.server_stats()")


@SUBJECT.op(0.4, parts.is_open)
def shutdown(program: Program) -> None:
    is_running = program.model.has_called("start") and not program.model.is_closed
    program.close("collector.async_shutdown()" if is_running else "collector.shutdown()")


SUBJECT.age("next", "next", rounds=40, weight=1)

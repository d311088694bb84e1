"""AsyncBatchedCollector: envs that step at their own pace, and a server for their policy."""

from rlmatrix_harness.stress.options import GPUS, Settings
from rlmatrix_harness.stress.program import INDENT, Checks, Model, Program, Subject, call, literal
from rlmatrix_harness.stress.subjects import parts

_BATCHES = 4  # that `iterate` takes


def _begin(program: Program) -> None:
    settings = program.settings
    lag = {"late": [0, 1], "seconds": 0.01, "slow_steps": 10**6}  # so that a buffer does not fill
    maker = parts.define_single_env(program, lag)
    if settings.policy_factory or settings.exchange == "slots":  # whose server makes its own
        arguments = {"policy_factory": parts.policy_maker(program)}
    else:
        program.add(f"policy = {parts.policy_maker(program)}()")
        arguments = {"policy": "policy"}
    arguments["frames_per_batch"] = literal(settings.frames_per_batch)
    if "iterate" in program.calls:
        arguments["total_frames"] = literal(_BATCHES * settings.frames_per_batch)
    arguments["env_backend"] = literal("multiprocessing" if settings.processes else "threading")
    arguments |= parts.exchange_arguments(settings, "env_exchange")
    arguments |= parts.postproc_arguments(settings)
    if settings.exchange == "slots":
        program.require_release(0, 15)
    if settings.trajs_per_batch:
        arguments["yield_completed_trajectories"] = "True"
    if settings.exploration_type:
        arguments["exploration_type"] = "ExplorationType.MEAN"
    if settings.device:
        arguments["device"] = literal(settings.device)
    if settings.replay_buffer:
        parts.add_buffer(program)
        arguments["replay_buffer"] = "buffer"
    if settings.create_env_kwargs:
        envs = f"[{maker}] * 2"
        arguments["create_env_kwargs"] = '[{"name": 0}, {"name": 1}]'
    else:
        envs = f"[{parts.env_factory(program, maker, 0)}, {parts.env_factory(program, maker, 1)}]"
    program.add(f"collector = {call('AsyncBatchedCollector', envs, **arguments)}")


def _end(program: Program) -> None:
    parts.finish(program, shutdown)
    if program.settings.replay_buffer:
        program.record("frames", "frames_in(buffer[:], 0) if len(buffer) else []")
        program.record("texts", "texts_in(buffer[:], 0) if len(buffer) else []")
        program.record("delivered", "[buffer[:]] if len(buffer) else []")


def _checks_for(program: Program) -> Checks:
    settings = program.settings
    model = program.model
    checks: Checks = {}
    if model.has_called("pause"):
        checks["ran_while_paused"] = {}
    if not model.batches and not model.has_called("start"):
        return checks
    checks |= parts.checks_of_any_frame(settings, explores=not settings.exploration_type)
    if not settings.exploration_type:  # for which its first releases promise no default
        del checks["wrong_exploration"]
    checks |= {"lost_or_repeated_frames": {}, "wrong_reset": {}, "wrong_random_frames": {}}
    checks["wrong_done_flags"] = parts.episode_ends(settings)
    if settings.trajs_per_batch:
        checks["incomplete_trajectory"] = {}
    elif settings.replay_buffer:
        checks["too_few_frames"] = {"least": settings.frames_per_batch * model.batches}
    else:
        checks["wrong_batch_size"] = {"sizes": [settings.frames_per_batch] * model.batches}
    if model.has_called("send"):
        checks["update_never_arrives"] = {"version": model.version}
        if not model.has_called("start", "pause"):  # so no env had stepped before the update
            checks["stale_weights"] = {"versions": model.versions}
    if settings.device:
        checks["wrong_policy_device"] = {"on_gpu": [0, 1] if settings.device in GPUS else []}
    return checks


SUBJECT = Subject(
    begin=_begin, end=_end, checks=_checks_for, usual_calls=("iterate",), variable="collector"
)


def _is_idle(_settings: Settings, model: Model) -> bool:
    return not (model.is_closed or model.has_called("start", "iterate"))


def _is_unused(settings: Settings, model: Model) -> bool:
    return _is_idle(settings, model) and not model.batches


def _may_start(settings: Settings, model: Model) -> bool:
    return _is_unused(settings, model) and parts.may_run_free(settings)


def _may_send(settings: Settings, model: Model) -> bool:
    """Whether new weights must soon show in its frames. An idle one has run far ahead."""
    return settings.policy != "function" and (model.is_running or _is_unused(settings, model))


def _may_pause(_settings: Settings, model: Model) -> bool:
    return not model.is_closed and not model.has_called("iterate")


@SUBJECT.op(weight=5, when=_is_idle)
def next_(program: Program) -> None:
    parts.take_next(program)


@SUBJECT.op(weight=2, when=_is_unused)
def iterate(program: Program) -> None:
    if program.reads_batches and not program.settings.replay_buffer:
        program.add("for number, batch in enumerate(collector):")
        program.record_batch("number", INDENT)
    else:
        program.add("for _ in collector:", "    pass")
    program.show_progress(INDENT)
    program.model.deliver(_BATCHES)


def _wait_for_frames(program: Program) -> None:
    program.add("time.sleep(1)" if program.has_fatal_fault else "wait_for(buffer, 24)")


@SUBJECT.op(weight=8, when=_may_start)
def start(program: Program) -> None:
    """Let it fill its buffer by itself."""
    program.add("collector.start()")
    _wait_for_frames(program)


@SUBJECT.op(weight=1.5, when=_may_pause)
def pause(program: Program) -> None:
    """Pause it, and if it was running, see that it stops and then goes on."""
    program.require_release(0, 14)
    is_running = program.model.has_called("start")
    program.add("with collector.pause():")
    if is_running and "paused" in program.form.records:
        program.add("    before = len(buffer)")
    program.add("    time.sleep(0.3)")
    if is_running:
        program.record("paused", "[(before, len(buffer))]", INDENT)
        _wait_for_frames(program)


@SUBJECT.op(weight=2, when=_may_send)
def send(program: Program) -> None:
    """Give its server the weights of another policy."""
    program.require_release(0, 14)
    version = program.model.update()
    program.add(f"collector.update_policy_weights_({parts.policy_maker(program)}({version}))")
    if program.model.has_called("start"):
        _wait_for_frames(program)
        _wait_for_frames(program)  # the first may have been in flight


@SUBJECT.op(weight=0.5, when=_is_idle)
def describe(program: Program) -> None:
    program.add("collector.stats()", "collector.server_stats()")


@SUBJECT.op(weight=0.4, when=parts.is_open)
def shutdown(program: Program) -> None:
    is_running = program.model.is_running
    program.close("collector.async_shutdown()" if is_running else "collector.shutdown()")


SUBJECT.add_aging_op("next", calls=["next"], rounds=40, weight=1)

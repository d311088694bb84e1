"""Collector, MultiSyncCollector and MultiAsyncCollector: how one is made, and its calls."""

import math
from typing import Any

from rlmatrix_harness.stress.options import GPU, GPUS, Settings, has_processes, is_multi
from rlmatrix_harness.stress.program import Model, Program, Subject, call, literal
from rlmatrix_harness.stress.subjects import parts
from rlmatrix_harness.stress.subjects.collector_shape import RESUMED_NAMES, checks, shape_of

_CLASSES = {"single": "Collector", "sync": "MultiSyncCollector", "async": "MultiAsyncCollector"}
_AS_ARGUMENTS = (
    *("max_frames_per_traj", "reset_at_each_iter", "set_truncated", "init_random_frames"),
    *("split_trajs", "trajs_per_batch", "traj_format", "preemptive_threshold", "return_same_td"),
    *("compact_obs", "track_policy_version", "update_at_each_batch"),
    *("device", "env_device", "policy_device", "storing_device"),
)
_SCHEMES = {
    "shared": "SharedMemWeightSyncScheme()",
    "queue": "MultiProcessWeightSyncScheme()",
    "atomic": "SharedMemWeightSyncScheme(atomic=True)",
    "state_dict": 'MultiProcessWeightSyncScheme("state_dict")',
    "none": "NoWeightSyncScheme()",
}
MAKE_ANOTHER = ("resume", "beside", "restart", "age_restart")
_LOOPS = ("iterate", "train")


def _lag(program: Program) -> dict[str, Any]:
    case, shape = program.case, shape_of(program.case)
    firsts = shape.names[:: shape.envs]
    if program.ages:
        return {}
    if "start" in program.calls:  # so that the buffer does not fill
        return {"late": firsts, "seconds": 0.03, "slow_steps": 10**6}
    if case.preemptive_threshold:  # a batch has time for one step, and the last worker preempts
        return {"late": firsts[:-1], "seconds": 0.3, "slow_steps": 10**6}
    if case.collector == "async":  # all keep one pace
        return {"late": firsts}
    return {"seconds": 0.05 if is_multi(case) else 0.02} if has_processes(case) else {}


def _total_frames(program: Program) -> int:
    if not {*_LOOPS} & {*program.calls}:
        return -1
    is_slow_to_yield = program.case.collector == "async" or program.case.long_episodes
    return shape_of(program.case).frames_per_batch * (8 if is_slow_to_yield else 4)


def _arguments(program: Program) -> dict[str, str]:
    case, shape = program.case, shape_of(program.case)
    values = {"frames_per_batch": shape.frames_per_batch, "total_frames": _total_frames(program)}
    if program.ages:  # one step of each env, so that thousands of batches are affordable
        values["frames_per_batch"] = shape.size // shape.steps
    values |= {name: getattr(case, name) for name in _AS_ARGUMENTS if getattr(case, name)}
    arguments = {name: literal(value) for name, value in values.items()}
    if case.frames_per_batch == "each":
        program.needs_release(0, 9)
        arguments["frames_per_batch"] = literal([12, 6, 18][: shape.workers])
    if case.policy_device == "each":
        arguments["policy_device"] = literal(["cpu", GPU, GPU][: shape.workers])
        if not case.device:  # so that the workers' batches can be joined
            arguments = {"env_device": '"cpu"', "storing_device": '"cpu"'} | arguments
    is_brief = not program.form.has_lag  # as a script is, unless it needs all
    if is_brief and values["total_frames"] < 0:
        del arguments["total_frames"]
    if case.collector == "sync" and not (is_brief and case.cat_results == "stack"):  # not in 0.4
        arguments["cat_results"] = literal(case.cat_results)
    if case.use_buffers is False:
        arguments["use_buffers"] = "False"
    if case.exploration_type:
        arguments["exploration_type"] = "ExplorationType.MEAN"
    if case.replay_buffer:
        arguments["replay_buffer"] = "buffer"
        arguments["extend_buffer"] = literal(case.replay_buffer == "extend")
    if "send_each" in program.calls:
        arguments["weight_sync_schemes"] = '{"policy": scheme}'
    if case.scheme:
        program.needs_release(0, 11)
        arguments["weight_sync_schemes"] = f'{{"policy": {_SCHEMES[case.scheme]}}}'
    return arguments | parts.postproc(case)


def _making(program: Program, maker: str, first: str) -> tuple[list[str], str]:
    """Return the lines that prepare a collector, and the call that makes it."""
    case, workers = program.case, shape_of(program.case).workers
    names = [f"{first} + {10 * n}" if first else str(10 * n) for n in range(workers)]
    names[0] = first or "0"
    lines, arguments = [], _arguments(program)
    if "send_each" in program.calls:
        lines.append("scheme = SharedMemWeightSyncScheme(per_worker_weights=True)")
    if case.create_env_kwargs:
        each = [f'{{"name": {name}}}' for name in names]
        arguments["create_env_kwargs"] = f"[{', '.join(each)}]" if is_multi(case) else each[0]
        envs = f"[{maker}] * {workers}" if is_multi(case) else maker
    elif not is_multi(case):
        envs = parts.made(program, maker, names[0])
    elif program.form.has_own_env:
        lines.append(f"makers = [partial({maker}, name) for name in [{', '.join(names)}]]")
        envs = "makers"
    else:
        envs = f"[{maker}] * {workers}"
    if case.policy_factory == "each":  # the hundreds of a version tell the worker
        program.needs_release(0, 11)
        versions = [100 * worker + 1 for worker in range(workers)]
        lines.append(f"factories = [partial({parts.policy_maker(program)}, n) for n in {versions}]")
        arguments = {"policy_factory": "factories", **arguments}
    elif case.policy_factory:
        arguments = {"policy_factory": parts.policy_maker(program), **arguments}
    is_optional = not program.form.has_policy  # the first releases need a `None` for a factory
    given = [envs] if is_optional else [envs, _policy(program)]
    return lines, call(_CLASSES[case.collector], *given, **arguments)


def _policy(program: Program) -> str:
    return "policy" if program.form.has_policy and not program.case.policy_factory else "None"


def _new_policy(program: Program) -> None:
    if _policy(program) == "policy":
        program.add(f"policy = {parts.learners_policy(program)}")


def _another(program: Program, first: int, policy: str = "policy") -> str:
    arguments = [str(first), policy if _policy(program) == "policy" else "None"]
    return call("make_collector", *arguments, *(["buffer"] if program.case.replay_buffer else []))


def _begin(program: Program) -> None:
    case, maker = program.case, parts.whole_env(program, _lag(program))
    program.model.total_frames = _total_frames(program)
    _new_policy(program)
    if case.replay_buffer:
        parts.make_buffer(program)
    if {*MAKE_ANOTHER} & {*program.calls}:
        lines, making = _making(program, maker, "first")
        heading = f"def make_collector(first, policy{', buffer' if case.replay_buffer else ''}):"
        body = [f"    {line}" for line in [*lines, f"return {making}"]]
        program.definitions.append("\n".join([heading, *body]))
        program.add(f"collector = {_another(program, 0)}")
    else:
        lines, making = _making(program, maker, "")
        program.add(*lines, f"collector = {making}")
    if "survivors" in program.form.records and not is_multi(case):
        program.add("main.env = collector.env  # so that only shutdown() closes it")


def _end(program: Program) -> None:
    parts.finish(program, shutdown)
    if program.case.replay_buffer and program.reads_batches:
        steps = shape_of(program.case).steps
        program.add("batch = buffer.storage[:].reshape(-1) if len(buffer) else None")
        program.record(
            "frames", f"in_rollouts(frames_in(batch, 0), {steps}) if len(buffer) else []"
        )
        program.record("texts", "texts_in(batch, 0) if len(buffer) else []")


SUBJECT = Subject(_begin, _end, checks, usual_calls=("iterate",), variable="collector")


def _is_idle(_case: Settings, model: Model) -> bool:
    """Whether it waits to be asked for a batch."""
    return not (model.is_closed or model.has_called("start", *_LOOPS))


def _is_open(_case: Settings, model: Model) -> bool:
    return not (model.is_closed or model.has_called(*_LOOPS))


def _is_running(_case: Settings, model: Model) -> bool:
    return model.has_called("start") and not model.is_closed


def _may_pause(case: Settings, model: Model) -> bool:
    return _is_running(case, model) and is_multi(case)


def _is_unused(case: Settings, model: Model) -> bool:
    return _is_idle(case, model) and not model.batches


def _has_weights(case: Settings, model: Model) -> bool:
    return _is_open(case, model) and case.policy != "function" and case.policy_factory != "each"


def _owns_the_policy(case: Settings, model: Model) -> bool:
    return _has_weights(case, model) and not case.policy_factory


def _is_alone(case: Settings, model: Model) -> bool:
    """A second collector would share the buffer, or meet the fault first."""
    is_first = not model.has_called(*MAKE_ANOTHER)
    return _is_idle(case, model) and is_first and not (case.replay_buffer or case.fault)


def _note_stream(program: Program, indent: str = "") -> None:
    program.record("streams", "[is_on_default_stream()]", indent)


@SUBJECT.op(6, _is_idle)
def next_(program: Program) -> None:
    parts.take_next(program)
    _note_stream(program)


def _loop(program: Program, *, trains: bool) -> None:
    case, model, before = program.case, program.model, len(program.lines)
    reads = program.reads_batches and not case.replay_buffer
    if reads or trains:
        program.add(f"for number, {'batch' if reads else '_'} in enumerate(collector):")
    else:
        program.add("for _ in collector:")
    if reads:
        program.record_batch("number", "    ")
    _note_stream(program, "    ")
    if trains:
        program.add("    " + parts.training(program, f"{model.version + 1} + number"))
        if not case.update_at_each_batch:
            program.add("    collector.update_policy_weights_()")
    program.show_progress("    ")
    if len(program.lines) == before + 1:
        program.add("    pass")
    for _ in range(math.ceil(model.total_frames / shape_of(case).size)):
        model.deliver()
        if trains:
            model.update()


@SUBJECT.op(2, _is_unused)
def iterate(program: Program) -> None:
    _loop(program, trains=False)


@SUBJECT.op(1.2, lambda case, model: _is_unused(case, model) and _owns_the_policy(case, model))
def train(program: Program) -> None:
    """Iterate, with new weights after each batch."""
    _loop(program, trains=True)


@SUBJECT.op(0.7, lambda c, m: _is_unused(c, m) and not (c.replay_buffer or c.preemptive_threshold))
def soak(program: Program) -> None:
    """Take 30 batches, and count what is held after the tenth and the last."""
    program.add("for number in range(30):")
    program.add("    batch = collector.next()" if program.reads_batches else "    collector.next()")
    program.record_batch("number", "    ")
    program.record("held", "[resources()] if number in (9, 29) else []", "    ")
    program.show_progress("    ")
    program.model.deliver(30)


@SUBJECT.op(1, _is_idle)
def reset(program: Program) -> None:
    program.add("collector.reset()")
    program.model.resets.append(program.model.batches)


@SUBJECT.op(0.5, lambda case, model: _is_idle(case, model) and is_multi(case))
def reset_one(program: Program) -> None:
    first_only = [worker == 0 for worker in range(program.case.workers)]
    program.add(f"collector.reset({first_only})")
    program.model.partial_resets.append(program.model.batches)


def _seed(program: Program, *, is_static: bool) -> None:
    model = program.model
    program.add("collector.set_seed(7, static_seed=True)" if is_static else "collector.set_seed(7)")
    model.seeded_before, model.is_seed_static = model.batches, is_static
    model.possible_resets.append(model.batches)


@SUBJECT.op(1, _is_idle)
def seed(program: Program) -> None:
    _seed(program, is_static=False)


@SUBJECT.op(0.3, _is_idle)
def static_seed(program: Program) -> None:
    _seed(program, is_static=True)


def _wait_if_running(program: Program) -> None:
    """Wait for enough frames that some must have been collected after this moment."""
    if not program.model.has_called("start"):
        return
    if program.has_fatal_fault:  # after which no frame is due
        program.add("time.sleep(1)")
        return
    case, shape = program.case, shape_of(program.case)
    in_flight = 18 * shape.envs if case.trajs_per_batch or case.frames_per_batch == "each" else 0
    frames = (shape.steps * shape.envs + in_flight) * shape.workers * 2 + 1
    program.add(f"wait_for(buffer, {frames})")


@SUBJECT.op(1.5, _owns_the_policy)
def update(program: Program) -> None:
    """Change the policy in place, as an optimiser does."""
    program.add(parts.training(program, program.model.update()))
    program.add("collector.update_policy_weights_()")
    _wait_if_running(program)


def _may_send(case: Settings, model: Model) -> bool:
    """A factory's workers get weights only through a scheme, and each batch would undo these."""
    has_a_way = case.scheme or not (case.policy_factory and is_multi(case))
    return bool(_has_weights(case, model) and has_a_way and not case.update_at_each_batch)


@SUBJECT.op(1, lambda case, model: _may_send(case, model) and case.scheme != "state_dict")
def send(program: Program) -> None:
    """Give it the weights of another policy."""
    program.add(f"weights = {parts.weights(program, program.model.update())}")
    program.add("collector.update_policy_weights_(weights)")
    _wait_if_running(program)


@SUBJECT.op(0.5, _may_send)
def send_module(program: Program) -> None:
    program.needs_release(0, 11)
    trained = parts.learners_policy(program, program.model.update())
    program.add(f"collector.update_policy_weights_({trained})")
    _wait_if_running(program)


@SUBJECT.op(3, lambda case, model: _is_idle(case, model) and case.policy_factory == "each")
def send_each(program: Program) -> None:
    """Give each worker weights of its own."""
    program.needs_release(0, 11, 1)
    version, maker = program.model.update(), parts.policy_maker(program)
    program.add(f"trained = [{maker}(100 * n + {version}) for n in range({program.case.workers})]")
    program.add("weights = [TensorDict.from_module(module).data for module in trained]")
    program.add("collector.update_policy_weights_(dict(enumerate(weights)))")


@SUBJECT.op(1, lambda case, model: _is_idle(case, model) and case.policy != "function")
def reload(program: Program) -> None:
    program.add("collector.load_state_dict(collector.state_dict())")
    program.model.loads.append(program.model.batches)


def _may_resume(case: Settings, model: Model) -> bool:
    """Elsewhere the saved frames would be a matter of timing, or the saved weights replaced."""
    is_steady = case.collector != "async" and not case.update_at_each_batch
    return _is_alone(case, model) and is_steady and model.batches > 0 and case.policy != "function"


@SUBJECT.op(1, _may_resume)
def resume(program: Program) -> None:
    """Go on from its state in a new collector, whose own policy has the first version."""
    program.add("state = copy.deepcopy(collector.state_dict())", "collector.shutdown()")
    _new_policy(program)
    program.add(f"collector = {_another(program, RESUMED_NAMES)}")
    program.add("collector.load_state_dict(state)")
    program.record("counts", '[(state["frames"], collector.state_dict()["frames"])]')
    program.model.loads.append(program.model.batches)


def _use_another(program: Program, indent: str = "") -> None:
    policy = "policy" if program.ages else parts.learners_policy(program)
    lines = [f"other = {_another(program, 0, policy)}", "other.next()", "other.shutdown()"]
    program.add(*(indent + line for line in lines))


@SUBJECT.op(0.25, _is_alone)
def beside(program: Program) -> None:
    """Use a second collector while this one waits."""
    _use_another(program)


@SUBJECT.op(0.5, lambda case, model: _is_alone(case, model) and not model.batches)
def restart(program: Program) -> None:
    """Make, use and shut down three others in turn."""
    program.add("for _ in range(3):")
    _use_another(program, "    ")
    program.record("left", "[resources()]", "    ")
    program.show_progress("    ")


def _delivers_copies_on_a_gpu(case: Settings, model: Model) -> bool:
    """Without buffers, a batch is a worker's own tensors, which CUDA forbids to send on."""
    is_a_copy = case.use_buffers is None and not (case.replay_buffer or case.return_same_td)
    is_on_a_gpu = (case.storing_device or case.device or case.own_device) in GPUS
    return _is_idle(case, model) and is_a_copy and is_on_a_gpu and has_processes(case)


@SUBJECT.op(2, _delivers_copies_on_a_gpu)
def pass_on(program: Program) -> None:
    """Take a batch, and make it ready for a queue to another process."""
    program.add("batch = collector.next()", "ForkingPickler.dumps(batch)")
    program.record_batch(program.model.batches)
    program.model.deliver()


@SUBJECT.op(0.5, _is_idle)
def ask(program: Program) -> None:
    """Read attributes of the workers."""
    program.add(
        'collector.getattr_env("batch_size")', 'collector.get_distant_attr("frames_per_batch")'
    )


@SUBJECT.op(0.3, _is_idle)
def describe(program: Program) -> None:
    program.add("collector.stats()", "repr(collector)")
    if not is_multi(program.case):
        program.add("collector.fake_tensordict()")


@SUBJECT.op(9, lambda case, model: _is_unused(case, model) and parts.may_run_free(case))
def start(program: Program) -> None:
    program.add("collector.start()")
    program.model.called.append("start")
    _wait_if_running(program)


def _pause(program: Program, *meanwhile: str) -> None:
    program.add("with collector.pause():")
    if "paused" in program.form.records:
        program.add("    before = len(buffer)")
    program.add(*(f"    {line}" for line in [*meanwhile, "time.sleep(0.5)"]))
    program.record("paused", "[(before, len(buffer))]", "    ")
    _wait_if_running(program)


@SUBJECT.op(2, _may_pause)
def pause(program: Program) -> None:
    _pause(program)


@SUBJECT.op(1.5, lambda case, model: _may_pause(case, model) and _owns_the_policy(case, model))
def pause_update(program: Program) -> None:
    change = parts.training(program, program.model.update())
    _pause(program, change, "collector.update_policy_weights_()")


@SUBJECT.op(1.5, _may_pause)
def pause_ask(program: Program) -> None:
    _pause(program, 'collector.get_distant_attr("frames_per_batch")')


def _may_kill(case: Settings, model: Model) -> bool:
    """An atomic scheme waits a minute for a dead worker, as it says."""
    has_a_fault = case.fault or model.has_called("kill")
    return _is_open(case, model) and is_multi(case) and not has_a_fault and case.scheme != "atomic"


@SUBJECT.op(0.35, _may_kill)
def kill(program: Program) -> None:
    """Kill a worker, as the kernel does when memory runs out, so that the next call meets that."""
    program.add("kill(collector.procs[0])")


@SUBJECT.op(0.4, parts.is_open)
def shutdown(program: Program) -> None:
    """Every program ends with this, so as an op it makes two."""
    is_running = _is_running(program.case, program.model)
    program.close("collector.async_shutdown()" if is_running else "collector.shutdown()")


SUBJECT.age("next", "next", rounds=400, weight=2)
SUBJECT.age("update", "update", rounds=2400, weight=4)
SUBJECT.age("send", "send", rounds=400, weight=1)
SUBJECT.age("train", "update", "next", rounds=200, weight=1)
SUBJECT.age("reset", "reset", "next", rounds=200, weight=1)
SUBJECT.age("reload", "reload", rounds=200, weight=0.7)
SUBJECT.age("restart", "beside", rounds=4, weight=1)  # each starts workers

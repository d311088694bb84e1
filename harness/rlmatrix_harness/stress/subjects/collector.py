"""The calls of Collector, MultiSyncCollector and MultiAsyncCollector.

`collector_making` says how one is made, and `collector_checks` what it must deliver.
"""

import math

from rlmatrix_harness.stress.options import GPUS, Settings, has_processes, is_multi
from rlmatrix_harness.stress.program import INDENT, Model, Program, Subject, indented
from rlmatrix_harness.stress.subjects import collector_checks, collector_making, parts
from rlmatrix_harness.stress.subjects.collector_checks import shape_of
from rlmatrix_harness.stress.subjects.collector_making import CALLS_THAT_MAKE_ANOTHER, LOOPS

_FIRST_RESUMED_NAME = 50  # of a resumed collector's envs


def _end(program: Program) -> None:
    parts.finish(program, shutdown)
    if program.settings.replay_buffer and "delivered" in program.form.records:
        program.record("delivered", "[buffer.storage[:]] if len(buffer) else []")
    elif program.settings.replay_buffer and program.reads_batches:
        steps = shape_of(program.settings).steps
        program.add("batch = buffer.storage[:].reshape(-1) if len(buffer) else None")
        program.record(
            "frames", f"in_rollouts(frames_in(batch, 0), {steps}) if len(buffer) else []"
        )
        program.record("texts", "texts_in(batch, 0) if len(buffer) else []")


SUBJECT = Subject(
    begin=collector_making.begin,
    end=_end,
    checks=collector_checks.checks_for,
    usual_calls=("iterate",),
    variable="collector",
)


# When a call is allowed.


def _is_usable(_settings: Settings, model: Model) -> bool:
    """Whether it is neither shut down nor iterated to its end."""
    return not (model.is_closed or model.has_called(*LOOPS))


def _is_idle(settings: Settings, model: Model) -> bool:
    """Whether it waits to be asked for a batch."""
    return _is_usable(settings, model) and not model.has_called("start")


def _is_unused(settings: Settings, model: Model) -> bool:
    return _is_idle(settings, model) and not model.batches


def _has_weights(settings: Settings, model: Model) -> bool:
    has_one_set = settings.policy != "function" and settings.policy_factory != "each"
    return _is_usable(settings, model) and has_one_set


def _owns_the_policy(settings: Settings, model: Model) -> bool:
    return _has_weights(settings, model) and not settings.policy_factory


def _may_train(settings: Settings, model: Model) -> bool:
    return _is_unused(settings, model) and _owns_the_policy(settings, model)


def _may_soak(settings: Settings, model: Model) -> bool:
    if settings.replay_buffer or settings.preemptive_threshold:
        return False
    return _is_unused(settings, model)


def _may_reset_one(settings: Settings, model: Model) -> bool:
    return _is_idle(settings, model) and is_multi(settings)


def _may_send_module(settings: Settings, model: Model) -> bool:
    if settings.update_at_each_batch:  # each batch would undo what was sent
        return False
    # A factory's workers get weights only through a scheme.
    needs_a_scheme = settings.policy_factory and is_multi(settings)
    if needs_a_scheme and not settings.scheme:
        return False
    return _has_weights(settings, model)


def _may_send(settings: Settings, model: Model) -> bool:
    return _may_send_module(settings, model) and settings.scheme != "state_dict"


def _may_send_to_workers(settings: Settings, model: Model) -> bool:
    return _may_send(settings, model) and is_multi(settings)


def _may_send_each(settings: Settings, model: Model) -> bool:
    return _is_idle(settings, model) and settings.policy_factory == "each"


def _may_reload(settings: Settings, model: Model) -> bool:
    return _is_idle(settings, model) and settings.policy != "function"


def _may_make_another(settings: Settings, model: Model) -> bool:
    # A second collector would share the buffer, or meet the fault first.
    if settings.replay_buffer or settings.fault:
        return False
    return _is_idle(settings, model) and not model.has_called(*CALLS_THAT_MAKE_ANOTHER)


def _may_resume(settings: Settings, model: Model) -> bool:
    # The saved frames would be a matter of timing, or the saved weights replaced.
    if settings.collector == "async" or settings.update_at_each_batch:
        return False
    has_a_state = model.batches > 0 and settings.policy != "function"
    return _may_make_another(settings, model) and has_a_state


def _may_restart(settings: Settings, model: Model) -> bool:
    return _may_make_another(settings, model) and not model.batches


def _may_pass_on(settings: Settings, model: Model) -> bool:
    # Without buffers, a batch is a worker's own tensors, which CUDA forbids to send on.
    is_a_copy = settings.use_buffers is None and not (
        settings.replay_buffer or settings.return_same_td
    )
    is_on_a_gpu = (settings.storing_device or settings.device or settings.own_device) in GPUS
    return _is_idle(settings, model) and is_a_copy and is_on_a_gpu and has_processes(settings)


def _may_profile(settings: Settings, model: Model) -> bool:
    return _is_unused(settings, model) and not model.has_called("profile")


def _may_unprofile(settings: Settings, model: Model) -> bool:
    return _is_idle(settings, model) and model.has_called("profile")


def _may_start(settings: Settings, model: Model) -> bool:
    return _is_unused(settings, model) and parts.may_run_free(settings)


def _may_pause(settings: Settings, model: Model) -> bool:
    return model.is_running and is_multi(settings)


def _may_pause_and_update(settings: Settings, model: Model) -> bool:
    return _may_pause(settings, model) and _owns_the_policy(settings, model)


def _may_kill(settings: Settings, model: Model) -> bool:
    if settings.scheme == "atomic":  # which waits a minute for a dead worker, as it says
        return False
    has_a_fault = settings.fault or model.has_called("kill")
    return _is_usable(settings, model) and is_multi(settings) and not has_a_fault


# Calls that take batches.


def _record_stream(program: Program, indent: str = "") -> None:
    program.record("streams", "[is_on_default_stream()]", indent)


@SUBJECT.op(weight=6, when=_is_idle)
def next_(program: Program) -> None:
    parts.take_next(program)
    _record_stream(program)


def _add_loop(program: Program, *, trains: bool) -> None:
    settings = program.settings
    model = program.model
    if "delivered" in program.form.records and not (trains or settings.replay_buffer):
        program.record("delivered", "[batch.clone() for batch in collector]")
    else:
        _add_for_statement(program, trains=trains)
    batches = math.ceil(model.total_frames / shape_of(settings).size)
    for _ in range(batches):
        model.deliver()
        if trains:
            _next_version(program)


def _add_for_statement(program: Program, *, trains: bool) -> None:
    settings = program.settings
    reads_batches = program.reads_batches and not settings.replay_buffer
    if reads_batches:
        program.add("for number, batch in enumerate(collector):")
    elif trains:
        program.add("for number, _ in enumerate(collector):")
    else:
        program.add("for _ in collector:")
    start_of_body = len(program.lines)
    if reads_batches:
        program.record_batch("number", INDENT)
    _record_stream(program, INDENT)
    if trains:
        program.add(INDENT + parts.training_line(program, f"{program.model.version + 1} + number"))
        if not settings.update_at_each_batch:
            program.add("    collector.update_policy_weights_()")
    program.show_progress(INDENT)
    if len(program.lines) == start_of_body:
        program.add("    pass")


@SUBJECT.op(weight=2, when=_is_unused)
def iterate(program: Program) -> None:
    _add_loop(program, trains=False)


@SUBJECT.op(weight=1.2, when=_may_train)
def train(program: Program) -> None:
    """Iterate, with new weights after each batch."""
    _add_loop(program, trains=True)


@SUBJECT.op(weight=0.7, when=_may_soak)
def soak(program: Program) -> None:
    """Take 30 batches, and count what is held after the tenth and the last."""
    program.add("for number in range(30):")
    program.add("    batch = collector.next()" if program.reads_batches else "    collector.next()")
    program.record_batch("number", INDENT)
    program.record("held", "[resources()] if number in (9, 29) else []", INDENT)
    program.show_progress(INDENT)
    program.model.deliver(30)


# Resets and seeds.


@SUBJECT.op(weight=1, when=_is_idle)
def reset(program: Program) -> None:
    program.add("collector.reset()")
    program.model.resets.append(program.model.batches)


@SUBJECT.op(weight=0.5, when=_may_reset_one)
def reset_one(program: Program) -> None:
    """Reset only the first worker."""
    first_only = [worker == 0 for worker in range(program.settings.workers)]
    program.add(f"collector.reset({first_only})")
    program.model.partial_resets.append(program.model.batches)


def _set_seed(program: Program, *, is_static: bool) -> None:
    model = program.model
    program.add("collector.set_seed(7, static_seed=True)" if is_static else "collector.set_seed(7)")
    model.seeded_before = model.batches
    model.is_seed_static = is_static
    model.possible_resets.append(model.batches)


@SUBJECT.op(weight=1, when=_is_idle)
def seed(program: Program) -> None:
    _set_seed(program, is_static=False)


@SUBJECT.op(weight=0.3, when=_is_idle)
def static_seed(program: Program) -> None:
    _set_seed(program, is_static=True)


# Weights.


def _next_version(program: Program) -> int:
    """Note an update of the weights, and return their new version."""
    settings = program.settings
    if settings.track_policy_version and not is_multi(settings):
        program.require_release(0, 13)  # until then it was for the user to raise the tag
    return program.model.update()


def _wait_if_running(program: Program) -> None:
    """Wait for enough frames that some must have been collected after this moment."""
    if not program.model.has_called("start"):
        return
    if program.has_fatal_fault:  # after which no frame is due
        program.add("time.sleep(1)")
        return
    settings = program.settings
    shape = shape_of(settings)
    frames_per_worker = shape.steps * shape.envs
    if settings.trajs_per_batch or settings.frames_per_batch == "each":
        frames_per_worker += 18 * shape.envs  # in flight: the longest episode, or the largest batch
    program.add(f"wait_for(buffer, {frames_per_worker * shape.workers * 2 + 1})")


@SUBJECT.op(weight=1.5, when=_owns_the_policy)
def update(program: Program) -> None:
    """Change the policy in place, as an optimiser does."""
    version = _next_version(program)
    program.add(parts.training_line(program, version))
    program.add("collector.update_policy_weights_()")
    _wait_if_running(program)


@SUBJECT.op(weight=1, when=_may_send)
def send(program: Program) -> None:
    """Give it the weights of another policy."""
    version = _next_version(program)
    program.add(f"weights = {parts.weights(program, version)}")
    program.add("collector.update_policy_weights_(weights)")
    _wait_if_running(program)


@SUBJECT.op(weight=0.5, when=_may_send_module)
def send_module(program: Program) -> None:
    """Give it another policy to take the weights from."""
    program.require_release(0, 11)
    version = _next_version(program)
    program.add(f"collector.update_policy_weights_({parts.learners_policy(program, version)})")
    _wait_if_running(program)


@SUBJECT.op(weight=0.15, when=_may_send_module)
def send_dict(program: Program) -> None:
    """Give it the state_dict of another policy."""
    program.require_release(0, 11)
    version = _next_version(program)
    program.add(f"weights = {parts.learners_policy(program, version)}.state_dict()")
    program.add("collector.update_policy_weights_(weights)")
    _wait_if_running(program)


@SUBJECT.op(weight=0.3, when=_may_send_to_workers)
def send_named(program: Program) -> None:
    """Give it weights under the name of their model, as is done for several models."""
    program.require_release(0, 11)
    version = _next_version(program)
    program.add(f"weights = {parts.weights(program, version)}")
    program.add('collector.update_policy_weights_(weights_dict={"policy": weights})')
    _wait_if_running(program)


@SUBJECT.op(weight=0.4, when=_may_send_to_workers)
def send_in_turn(program: Program) -> None:
    """Give the same weights to one worker after another."""
    program.require_release(0, 11)
    version = _next_version(program)
    program.add(f"weights = {parts.weights(program, version)}")
    program.add(f"for worker in range({program.settings.workers}):")
    program.add("    collector.update_policy_weights_(weights, worker_ids=worker)")
    _wait_if_running(program)


@SUBJECT.op(weight=3, when=_may_send_each)
def send_each(program: Program) -> None:
    """Give each worker weights of its own."""
    program.require_release(0, 11, 1)
    version = _next_version(program)
    maker = parts.policy_maker(program)
    workers = program.settings.workers
    program.add(f"trained = [{maker}(100 * n + {version}) for n in range({workers})]")
    program.add("weights = [TensorDict.from_module(module).data for module in trained]")
    program.add("collector.update_policy_weights_(dict(enumerate(weights)))")


# Its state, and other collectors.


@SUBJECT.op(weight=1, when=_may_reload)
def reload(program: Program) -> None:
    program.add("collector.load_state_dict(collector.state_dict())")
    program.model.loads.append(program.model.batches)


@SUBJECT.op(weight=1, when=_may_resume)
def resume(program: Program) -> None:
    """Go on from its state in a new collector, whose own policy has the first version."""
    program.add("state = copy.deepcopy(collector.state_dict())", "collector.shutdown()")
    collector_making.add_policy(program)
    program.add(f"collector = {collector_making.new_collector(program, _FIRST_RESUMED_NAME)}")
    program.add("collector.load_state_dict(state)")
    program.record("counts", '[(state["frames"], collector.state_dict()["frames"])]')
    program.model.loads.append(program.model.batches)


def _lines_that_use_another(program: Program) -> list[str]:
    policy = "policy" if program.ages else parts.learners_policy(program)
    other = collector_making.new_collector(program, 0, policy)
    return [f"other = {other}", "other.next()", "other.shutdown()"]


@SUBJECT.op(weight=0.25, when=_may_make_another)
def beside(program: Program) -> None:
    """Use a second collector while this one waits."""
    program.add(*_lines_that_use_another(program))


@SUBJECT.op(weight=0.5, when=_may_restart)
def restart(program: Program) -> None:
    """Make, use and shut down three others in turn."""
    program.add("for _ in range(3):", *indented(_lines_that_use_another(program)))
    program.record("left", "[resources()]", INDENT)
    program.show_progress(INDENT)


# What a program does with it on the side.


@SUBJECT.op(weight=2, when=_may_pass_on)
def pass_on(program: Program) -> None:
    """Take a batch that is on a GPU, and make it ready for a queue to another process."""
    program.add("batch = collector.next()", "ForkingPickler.dumps(batch)")
    program.record_batch(program.model.batches)
    program.model.deliver()


@SUBJECT.op(weight=0.5, when=_is_idle)
def ask(program: Program) -> None:
    """Read attributes of the workers."""
    program.add('collector.getattr_env("batch_size")')
    program.add('collector.get_distant_attr("frames_per_batch")')


@SUBJECT.op(weight=0.2, when=_may_reload)
def ask_policy(program: Program) -> None:
    """Read an attribute of the workers' policy, and call a method in each worker."""
    program.add('collector.getattr_policy("training")')
    program.add('collector.map_fn("get_policy_version")')


@SUBJECT.op(weight=0.4, when=_may_profile)
def profile(program: Program) -> None:
    """Have it profile its first rollouts, which must change nothing of what it delivers."""
    program.add('collector.enable_profile(activities=["cpu"], with_stack=False)')


@SUBJECT.op(weight=5, when=_may_unprofile)
def unprofile(program: Program) -> None:
    program.add("collector.disable_profile()")


@SUBJECT.op(weight=0.3, when=_is_idle)
def describe(program: Program) -> None:
    program.add("collector.stats()", "repr(collector)")
    if not is_multi(program.settings):
        program.add("collector.fake_tensordict()")


# Running free.


@SUBJECT.op(weight=9, when=_may_start)
def start(program: Program) -> None:
    """Let it fill its buffer by itself."""
    program.add("collector.start()")
    program.model.called.append("start")  # already, so that the wait sees it running
    _wait_if_running(program)


def _add_pause(program: Program, *meanwhile: str) -> None:
    program.add("with collector.pause():")
    if "paused" in program.form.records:
        program.add("    before = len(buffer)")
    program.add(*indented(meanwhile), "    time.sleep(0.5)")
    program.record("paused", "[(before, len(buffer))]", INDENT)
    _wait_if_running(program)


@SUBJECT.op(weight=2, when=_may_pause)
def pause(program: Program) -> None:
    _add_pause(program)


@SUBJECT.op(weight=1.5, when=_may_pause_and_update)
def pause_update(program: Program) -> None:
    version = _next_version(program)
    _add_pause(program, parts.training_line(program, version), "collector.update_policy_weights_()")


@SUBJECT.op(weight=1.5, when=_may_pause)
def pause_ask(program: Program) -> None:
    _add_pause(program, 'collector.get_distant_attr("frames_per_batch")')


# Its end.


@SUBJECT.op(weight=0.35, when=_may_kill)
def kill(program: Program) -> None:
    """Kill a worker, as the kernel does when memory runs out, so that the next call meets that."""
    program.add("kill(collector.procs[0])")


@SUBJECT.op(weight=0.4, when=parts.is_open)
def shutdown(program: Program) -> None:
    """Shut it down. Every program ends with this, so as an op it makes two."""
    is_running = program.model.is_running
    program.close("collector.async_shutdown()" if is_running else "collector.shutdown()")


SUBJECT.add_aging_op("next", calls=["next"], rounds=400, weight=2)
SUBJECT.add_aging_op("update", calls=["update"], rounds=2400, weight=4)
SUBJECT.add_aging_op("send", calls=["send"], rounds=400, weight=1)
SUBJECT.add_aging_op("train", calls=["update", "next"], rounds=200, weight=1)
SUBJECT.add_aging_op("reset", calls=["reset", "next"], rounds=200, weight=1)
SUBJECT.add_aging_op("reload", calls=["reload"], rounds=200, weight=0.7)
SUBJECT.add_aging_op("restart", calls=["beside"], rounds=4, weight=1)  # each starts workers

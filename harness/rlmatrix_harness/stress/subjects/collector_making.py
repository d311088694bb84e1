"""The source that makes a Collector, a MultiSyncCollector or a MultiAsyncCollector."""

from typing import NamedTuple

from rlmatrix_harness.stress.options import GPU, Settings, has_processes, is_multi
from rlmatrix_harness.stress.program import Program, call, literal
from rlmatrix_harness.stress.subjects import parts
from rlmatrix_harness.stress.subjects.collector_checks import NAMES_PER_WORKER, shape_of

CALLS_THAT_MAKE_ANOTHER = ("resume", "beside", "restart", "age_restart")
LOOPS = ("iterate", "train")  # the calls that take every batch

_CLASSES = {"single": "Collector", "sync": "MultiSyncCollector", "async": "MultiAsyncCollector"}
# The options that are passed as the arguments of their names.
_AS_ARGUMENTS = (
    "max_frames_per_traj reset_at_each_iter set_truncated init_random_frames split_trajs "
    "trajs_per_batch traj_format preemptive_threshold return_same_td compact_obs "
    "track_policy_version update_at_each_batch device env_device policy_device storing_device"
).split()
_SCHEMES = {
    "shared": "SharedMemWeightSyncScheme()",
    "queue": "MultiProcessWeightSyncScheme()",
    "atomic": "SharedMemWeightSyncScheme(atomic=True)",
    "state_dict": 'MultiProcessWeightSyncScheme("state_dict")',
    "none": "NoWeightSyncScheme()",
}


class _Construction(NamedTuple):
    preparation: list[str]  # the lines that must come first
    call: str


def begin(program: Program) -> None:
    """Add the lines that make the variable `collector`, with its env, policy and buffer."""
    settings = program.settings
    maker = parts.define_whole_env(program, _lag(program))
    program.model.total_frames = _total_frames(program)
    add_policy(program)
    if settings.replay_buffer:
        parts.add_buffer(program)
    if any(name in program.calls for name in CALLS_THAT_MAKE_ANOTHER):
        _define_make_collector(program, maker)
        program.add(f"collector = {new_collector(program, 0)}")
    else:
        names = [str(name) for name in _first_envs(settings)]
        construction = _construct(program, maker, names)
        program.add(*construction.preparation, f"collector = {construction.call}")
    if "survivors" in program.form.records and not is_multi(settings):
        holder = "env" if program.form.is_stock else "main.env"
        program.add(f"{holder} = collector.env  # so that only shutdown() closes it")


def add_policy(program: Program) -> None:
    """Add the line that makes the variable `policy`, if collectors are given one."""
    if _passes_a_policy(program):
        program.add(f"policy = {parts.first_policy(program)}")


def new_collector(program: Program, first_name: int, policy: str = "policy") -> str:
    """Return the source that makes one of several collectors, whose envs are named from here on."""
    arguments = [str(first_name), policy if _passes_a_policy(program) else "None"]
    if program.settings.replay_buffer:
        arguments.append("buffer")
    return call("make_collector", *arguments)


def _passes_a_policy(program: Program) -> bool:
    return program.form.has_policy and not program.settings.policy_factory


def _lag(program: Program) -> parts.Lag:
    settings = program.settings
    if program.ages:
        return {}
    first_envs = _first_envs(settings)
    if "start" in program.calls:  # so that the buffer does not fill
        return {"late": first_envs, "seconds": 0.03, "slow_steps": 10**6}
    if settings.preemptive_threshold:  # a batch has time for one step, and the last worker preempts
        return {"late": first_envs[:-1], "seconds": 0.3, "slow_steps": 10**6}
    if settings.collector == "async":  # all keep one pace
        return {"late": first_envs}
    if is_multi(settings):
        return {"seconds": 0.05}
    if has_processes(settings):
        return {"seconds": 0.02}
    return {}


def _first_envs(settings: Settings) -> list[int]:
    """Return the name of each worker's first env."""
    return [NAMES_PER_WORKER * worker for worker in range(shape_of(settings).workers)]


def _total_frames(program: Program) -> int:
    settings = program.settings
    if not any(name in program.calls for name in LOOPS):
        return -1
    is_slow_to_yield = settings.collector == "async" or settings.long_episodes
    batches = 8 if is_slow_to_yield else 4
    return shape_of(settings).frames_per_batch * batches


def _define_make_collector(program: Program, maker: str) -> None:
    settings = program.settings
    names = [f"first + {offset}" if offset else "first" for offset in _first_envs(settings)]
    construction = _construct(program, maker, names)
    parameters = "first, policy, buffer" if settings.replay_buffer else "first, policy"
    body = [*construction.preparation, f"return {construction.call}"]
    program.define(f"def make_collector({parameters}):", body)


def _construct(program: Program, maker: str, names: list[str]) -> _Construction:
    """Return the source of a collector, given that of the name of each worker's first env."""
    settings = program.settings
    preparation = []
    arguments = _arguments(program)
    if "send_each" in program.calls:
        preparation.append("scheme = SharedMemWeightSyncScheme(per_worker_weights=True)")

    if settings.create_env_kwargs:
        kwargs = [f'{{"name": {name}}}' for name in names]
        arguments["create_env_kwargs"] = (
            f"[{', '.join(kwargs)}]" if is_multi(settings) else kwargs[0]
        )
        envs = f"[{maker}] * {len(names)}" if is_multi(settings) else maker
    elif not is_multi(settings):
        envs = parts.new_env(program, maker, names[0])
    elif program.form.is_stock:
        envs = f"[{maker}] * {len(names)}"
    else:
        preparation.append(f"makers = [partial({maker}, name) for name in [{', '.join(names)}]]")
        envs = "makers"

    policy_maker = parts.policy_maker(program)
    if settings.policy_factory == "each":  # the hundreds of a version tell the worker
        program.require_release(0, 11)
        versions = [100 * worker + 1 for worker in range(len(names))]
        preparation.append(f"factories = [partial({policy_maker}, n) for n in {versions}]")
        arguments = {"policy_factory": "factories", **arguments}
    elif settings.policy_factory:
        arguments = {"policy_factory": policy_maker, **arguments}

    positional = [envs]
    if _passes_a_policy(program):
        positional.append("policy")
    elif not program.form.is_stock:
        positional.append("None")  # which 0.4, the one release without Pendulum, has no default for
    made_by = _CLASSES[settings.collector]
    if settings.dispatched:  # Collector itself then chooses the class
        made_by = "Collector"
        arguments |= {"backend": '"process"', "sync": literal(settings.collector == "sync")}
    return _Construction(preparation, call(made_by, *positional, **arguments))


def _arguments(program: Program) -> dict[str, str]:
    """Return the source of the collector's keyword arguments, apart from its envs and policy."""
    settings = program.settings
    is_brief = not program.form.has_lag  # as a script is, unless it needs all
    arguments = {"frames_per_batch": _frames_per_batch(program)}
    total_frames = _total_frames(program)
    if total_frames >= 0 or not is_brief:
        arguments["total_frames"] = literal(total_frames)
    for name in _AS_ARGUMENTS:
        value = getattr(settings, name)
        if value:
            arguments[name] = literal(value)
    if settings.policy_device == "each":
        arguments["policy_device"] = literal(["cpu", GPU, GPU][: shape_of(settings).workers])
        if not settings.device:  # so that the workers' batches can be joined
            arguments = {"env_device": '"cpu"', "storing_device": '"cpu"'} | arguments
    goes_without_saying = is_brief and settings.cat_results == "stack"  # though not in 0.4
    if settings.collector == "sync" and not goes_without_saying:
        arguments["cat_results"] = literal(settings.cat_results)
    if settings.use_buffers is False:
        arguments["use_buffers"] = "False"
    if settings.exploration_type:
        arguments["exploration_type"] = "ExplorationType.MEAN"
    arguments |= _buffer_arguments(settings)
    arguments |= _scheme_arguments(program)
    arguments |= parts.postproc_arguments(settings)
    return arguments


def _frames_per_batch(program: Program) -> str:
    shape = shape_of(program.settings)
    if program.settings.frames_per_batch == "each":
        program.require_release(0, 9)
        return literal([12, 6, 18][: shape.workers])
    if program.ages:  # one step of each env, so that thousands of batches are affordable
        return literal(shape.size // shape.steps)
    return literal(shape.frames_per_batch)


def _buffer_arguments(settings: Settings) -> dict[str, str]:
    if not settings.replay_buffer:
        return {}
    return {"replay_buffer": "buffer", "extend_buffer": literal(settings.replay_buffer == "extend")}


def _scheme_arguments(program: Program) -> dict[str, str]:
    if program.settings.scheme:
        program.require_release(0, 11)
        return {"weight_sync_schemes": f'{{"policy": {_SCHEMES[program.settings.scheme]}}}'}
    if "send_each" in program.calls:
        return {"weight_sync_schemes": '{"policy": scheme}'}
    return {}

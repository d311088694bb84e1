"""The options of a case's env, policy and collector. A case holds those that are not plain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

GPU = "cuda:0"
SECOND_GPU = "cuda:1"
GPUS = (GPU, SECOND_GPU)
FATAL_FAULTS = ("raise", "exit", "kill")
POOLS = ("thread_pool", "process_pool")
ENDINGS_LEFT_OPEN = ("open", "open_global")
ENDINGS_IN_A_GLOBAL = ("global", "open_global")

Options = dict[str, Any]  # the values that a case has chosen, by name
Settings = Any  # a value for every option, as attributes


@dataclass(frozen=True)
class Option:
    """One thing that cases vary."""

    values: tuple[Any, ...]  # the plain one first, then from the simplest
    share: float  # of the cases in which it is drawn
    # Whether a value goes with the settings of the options above this one. TorchRL's documentation
    # rules out the rest, unless a comment says why.
    applies: Callable[[Settings, Any], object] = lambda _settings, _value: True
    subjects: tuple[str, ...] = ("collector",)
    # How often a value is chosen, against the others' 1. It is more for one that seldom applies,
    # and less for one that reaches little code.
    weights: Mapping[Any, float] = field(default_factory=dict)


def is_multi(settings: Settings) -> bool:
    """Whether the subject is a collector with worker processes."""
    return bool(settings.collector != "single")


def has_processes(settings: Settings) -> bool:
    """Whether the subject or its env starts any process."""
    return is_multi(settings) or settings.processes or settings.env in ("parallel", "process_pool")


def _yields(settings: Settings) -> bool:
    """Whether the batches go to the caller, and not to a buffer."""
    return not settings.replay_buffer


def _joins_workers(settings: Settings) -> bool:
    return settings.collector == "sync" and _yields(settings)


def _has_a_batched_env(settings: Settings) -> bool:
    """Whether its env is a SerialEnv or a ParallelEnv. The subject `env` has one by default."""
    is_the_subject = settings.subject == "env" and settings.env == "plain"
    return is_the_subject or settings.env in ("serial", "parallel")


def _has_fixed_rollouts(settings: Settings) -> bool:
    return not settings.trajs_per_batch


def _has_known_batch_ends(settings: Settings) -> bool:
    """Whether the checks can tell where batches end. In a buffer they do so by counting steps."""
    sizes_differ = settings.replay_buffer and settings.frames_per_batch == "each"
    return _has_fixed_rollouts(settings) and not sizes_differ


def _has_one_policy_with_weights(settings: Settings) -> bool:
    return settings.policy != "function" and not settings.policy_factory


def _may_use_device(settings: Settings, device: str) -> bool:
    if device == "each" and (settings.collector == "single" or settings.workers < 2):
        return False
    return device == "cpu" or settings.start_method != "fork"  # CUDA does not survive a fork


def _may_learn_on(settings: Settings, device: str) -> bool:
    return _has_one_policy_with_weights(settings) and _may_use_device(settings, device)


def _may_store_on(settings: Settings, device: str) -> bool:
    return _yields(settings) and _may_use_device(settings, device)


def _may_test(settings: Settings, subject: str) -> bool:
    is_fitness = subject == "fitness"
    return is_fitness if settings.users_env else not is_fitness


def _may_use_env(settings: Settings, env: str) -> bool:
    return settings.subject == "env" or (env not in POOLS and settings.subject != "batched")


def _may_use_env_sharing(settings: Settings, way: str) -> bool:
    if not _has_a_batched_env(settings):
        return False
    if way == "from_workers":  # which only says where the specs come from, so it needs no buffers
        return bool(settings.env != "serial")
    return settings.env_buffers is None


def _may_use_batch_device(settings: Settings, device: str) -> bool:
    return _has_a_batched_env(settings) and _may_use_device(settings, device)


def _may_transform(settings: Settings, place: object) -> bool:
    is_batched = settings.env != "plain" or settings.subject == "env"
    return settings.done != "nested" and (place is True or is_batched)


def _may_use_factory(settings: Settings, factory: object) -> bool:
    if factory is True:
        return True
    return is_multi(settings) and settings.policy != "function"


def _may_use_scheme(settings: Settings, scheme: str) -> bool:
    has_weights = settings.policy != "function" and settings.policy_factory != "each"
    # Without a scheme that sends them, a worker has weights only from a factory.
    workers_get_weights = scheme != "none" or settings.policy_factory
    return bool(is_multi(settings) and has_weights and workers_get_weights)


def _may_use_storage(settings: Settings, storage: str) -> bool:
    writes_rollouts = settings.replay_buffer == "extend" and _has_fixed_rollouts(settings)
    if storage == "2d":  # whose rows are the envs of one worker
        return writes_rollouts and settings.env != "plain" and settings.collector == "single"
    if storage == "transform":  # which needs whole rollouts of one shape
        return writes_rollouts and settings.env == "plain"
    return bool(settings.replay_buffer) and (storage != GPU or not is_multi(settings))


def _may_use_batch_size(settings: Settings, frames: object) -> bool:
    return frames == 13 or (settings.collector == "async" and settings.env == "plain")


def _may_preempt(settings: Settings, _threshold: float) -> bool:
    has_another_worker = settings.workers > 1  # one alone has nobody to be preempted by
    return bool(_joins_workers(settings) and settings.cat_results != 0 and has_another_worker)


def _may_exchange(settings: Settings, way: str) -> bool:
    if way == "slots":
        return bool(settings.processes and settings.policy != "function")
    return bool(settings.processes or settings.env == "process_pool")


def _may_stage_fault(settings: Settings, fault: str) -> bool:
    if settings.scheme == "atomic":  # which waits a minute for a dead worker, as it says
        return fault == "slow"
    return fault == "raise" or has_processes(settings)


def _may_stage_fault_at(settings: Settings, step: object) -> bool:
    # A preempted worker may never get that far.
    is_reached = settings.fault and not settings.preemptive_threshold
    if step == "start" and not has_processes(settings):
        return False
    can_be_seeded = settings.subject in ("collector", "env") and settings.env not in POOLS
    if step == "seed" and not can_be_seeded:
        return False
    return bool(is_reached) and (step == 6 or settings.fault != "slow")


_FLAG = (False, True)
_DEVICES = (None, "cpu", *GPUS)
_ALL = ("collector", "batched", "evaluator", "env")
_COLLECTORS = ("collector", "batched")

OPTIONS = {
    # What is tested.
    "users_env": Option(_FLAG, share=0, subjects=_ALL),  # the one that the scenario names
    "subject": Option(
        ("collector", "env", "batched", "evaluator", "fitness"),
        share=0.32,
        applies=_may_test,
        subjects=_ALL,
        weights={"env": 1.8},
    ),
    "collector": Option(("single", "sync", "async"), share=0.68),
    "workers": Option((2, 1, 3), share=0.2, applies=lambda settings, _: is_multi(settings)),
    "dispatched": Option(_FLAG, share=0.04, applies=lambda settings, _: is_multi(settings)),
    "processes": Option(_FLAG, share=0.6, subjects=("batched", "evaluator")),
    # The env.
    "env": Option(
        ("plain", "serial", "parallel", *POOLS), share=0.17, applies=_may_use_env, subjects=_ALL
    ),
    "env_buffers": Option(
        (None, False),
        share=0.35,
        applies=lambda settings, _: settings.env in ("serial", "parallel"),
        subjects=_ALL,
    ),
    # TorchRL takes a list of makers for different tasks, and treats one maker otherwise.
    "one_maker": Option(
        (False, True, "lambda"),
        share=0.5,
        applies=lambda settings, _: _has_a_batched_env(settings),
        subjects=_ALL,
        weights={"lambda": 0.3},
    ),
    "env_sharing": Option(
        (None, "individual", "memmap", "from_workers"),
        share=0.1,
        applies=_may_use_env_sharing,
        subjects=_ALL,
    ),
    "env_batch_size": Option(_FLAG, share=0.25, subjects=("env",)),
    "observation": Option(
        ("flat", "nested", "agents", "large", "text", "own_text"), share=0.22, subjects=_ALL
    ),
    "done": Option(("both", "done", "terminated", "truncated", "nested"), share=0.2, subjects=_ALL),
    "long_episodes": Option(_FLAG, share=0.12, subjects=_ALL),
    "transform": Option((False, True, "outer"), share=0.12, applies=_may_transform, subjects=_ALL),
    "create_env_kwargs": Option(_FLAG, share=0.08, subjects=_COLLECTORS),
    "start_method": Option(
        ("spawn", "fork", "forkserver"),
        share=0.12,
        applies=lambda settings, _: has_processes(settings),
        subjects=("collector", "env"),
    ),
    "parent_cuda": Option(
        _FLAG,
        share=0.6,
        applies=lambda settings, _: settings.start_method == "fork",
        subjects=("collector", "env"),
    ),
    "own_device": Option(
        (None, *GPUS), share=0.06, applies=_may_use_device, subjects=("collector", "env")
    ),
    "batch_device": Option(
        (None, "cpu", GPU), share=0.08, applies=_may_use_batch_device, subjects=("collector", "env")
    ),
    # The policy.
    "policy": Option(
        ("module", "buffer", "outputs", "recurrent", "function", "spec"),
        share=0.3,
        applies=lambda settings, kind: kind != "recurrent" or settings.done != "nested",
        subjects=_ALL,
    ),
    "policy_factory": Option(
        (None, True, "each"),
        share=0.14,
        applies=_may_use_factory,
        subjects=(*_COLLECTORS, "evaluator"),
        weights={"each": 1.5},
    ),
    "learner_device": Option((None, *GPUS), share=0.08, applies=_may_learn_on),
    "scheme": Option(
        (None, "shared", "queue", "atomic", "state_dict", "none"),
        share=0.2,
        applies=_may_use_scheme,
    ),
    "track_policy_version": Option(
        _FLAG, share=0.2, applies=lambda settings, _: settings.env == "plain"
    ),
    "update_at_each_batch": Option(
        _FLAG,
        share=0.15,
        applies=lambda settings, _: is_multi(settings) and _has_one_policy_with_weights(settings),
    ),
    "exploration_type": Option((None, "MEAN"), share=0.08, subjects=_COLLECTORS),
    # The collector.
    "replay_buffer": Option(
        (None, "extend", "add"),
        share=0.18,
        applies=lambda settings, method: method == "extend" or settings.subject == "collector",
        subjects=_COLLECTORS,
        weights={"add": 0.3},
    ),
    "trajs_per_batch": Option(
        (None, 2),
        share=0.1,
        applies=lambda settings, _: settings.replay_buffer != "add",
        subjects=_COLLECTORS,
    ),
    "traj_format": Option(
        (None, "cat"),
        share=0.25,
        applies=lambda settings, _: settings.trajs_per_batch and _yields(settings),
    ),
    "storage": Option(
        (None, "transform", "2d", "cpu", GPU),
        share=0.25,
        applies=_may_use_storage,
        weights={"cpu": 0.3},
    ),
    # 13 divides among no workers.
    "frames_per_batch": Option(
        (12, 13, "each"), share=0.09, applies=_may_use_batch_size, subjects=_COLLECTORS
    ),
    "max_frames_per_traj": Option((None, 4), share=0.15, subjects=("collector", "evaluator")),
    # These three are about the ends of batches, which whole trajectories and single frames lack.
    "reset_at_each_iter": Option(
        _FLAG, share=0.1, applies=lambda settings, _: _has_known_batch_ends(settings)
    ),
    "set_truncated": Option(
        _FLAG,
        share=0.1,
        applies=lambda settings, _: (
            settings.replay_buffer != "add" and _has_known_batch_ends(settings)
        ),
    ),
    "split_trajs": Option(
        _FLAG,
        share=0.12,
        applies=lambda settings, _: _yields(settings) and _has_fixed_rollouts(settings),
    ),
    # Random actions leave a recurrent policy's memory behind.
    "init_random_frames": Option(
        (None, 12, 18), share=0.15, applies=lambda settings, _: settings.policy != "recurrent"
    ),
    "postproc": Option(
        (None, True, "function"),
        share=0.15,
        applies=lambda settings, _: settings.replay_buffer != "add",
        subjects=_COLLECTORS,
    ),
    "cat_results": Option(
        ("stack", -1, 0),
        share=0.25,
        applies=lambda settings, _: _joins_workers(settings) and settings.env_buffers is None,
    ),
    "preemptive_threshold": Option((None, 0.5), share=0.55, applies=_may_preempt),
    "use_buffers": Option(
        (None, False),
        share=0.12,
        applies=lambda settings, _: _yields(settings) and settings.cat_results == "stack",
    ),
    "return_same_td": Option(
        _FLAG, share=0.1, applies=lambda settings, _: _yields(settings) and not is_multi(settings)
    ),
    "compact_obs": Option(_FLAG, share=0.03),
    "device": Option(
        _DEVICES, share=0.07, applies=_may_use_device, subjects=(*_COLLECTORS, "evaluator")
    ),
    "env_device": Option(_DEVICES, share=0.1, applies=_may_use_device),
    "policy_device": Option(
        (*_DEVICES, "each"), share=0.2, applies=_may_use_device, weights={"each": 2}
    ),
    "storing_device": Option(_DEVICES, share=0.1, applies=_may_store_on),
    "keep_batches": Option(
        _FLAG,
        share=0.25,
        applies=lambda settings, _: _yields(settings) and not settings.return_same_td,
        subjects=(*_COLLECTORS, "env"),
    ),
    # How an AsyncEnvPool's processes exchange data.
    "exchange": Option(
        (None, "queue", "auto", "grouped", "slots", "pinned"),
        share=0.7,
        applies=_may_exchange,
        subjects=("batched", "env"),
        weights={"queue": 0.5, "slots": 3, "pinned": 2},
    ),
    "per_env": Option(
        _FLAG,
        share=0.3,
        applies=lambda settings, _: not settings.processes and settings.env != "plain",
        subjects=("evaluator",),
    ),
    "fault": Option(
        (None, *FATAL_FAULTS, "slow"), share=0.18, applies=_may_stage_fault, subjects=_ALL
    ),
    "fault_step": Option(
        (1, 6, "reset", "seed", "start"),
        share=0.7,
        applies=_may_stage_fault_at,
        subjects=_ALL,
        weights={"seed": 2},
    ),
    # Without one, a program skips the interpreter's exit, which takes as long as the rest of it.
    "ending": Option(
        (None, "exit", "global", *ENDINGS_LEFT_OPEN),
        share=0.08,
        applies=lambda settings, _: not settings.fault,
        subjects=_ALL,
    ),
}
# The options that suit a user's env. The others are about our own env, or need a policy, which
# knows that env's keys.
_WITH_A_USERS_ENV = (
    "subject collector workers env env_buffers start_method frames_per_batch max_frames_per_traj "
    "reset_at_each_iter set_truncated split_trajs cat_results use_buffers return_same_td "
    "storing_device ending"
).split()
PLAIN = {name: option.values[0] for name, option in OPTIONS.items()}


def settings_of(options: Mapping[str, Any]) -> Settings:
    """Return these options, with the plain value for every other."""
    return SimpleNamespace(**{**PLAIN, **options})


def applicable(options: Mapping[str, Any]) -> Options:
    """Return the options that go together, in the order in which they are described."""
    settings = settings_of({})
    kept = {}
    for name, option in OPTIONS.items():
        value = options.get(name, PLAIN[name])
        if value == PLAIN[name] or settings.subject not in option.subjects:
            continue
        if settings.users_env and name not in _WITH_A_USERS_ENV:
            continue
        if option.applies(settings, value):
            kept[name] = value
            setattr(settings, name, value)
    return kept

"""The options of a case's env, policy and collector. A case holds those that are not plain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

GPU, SECOND_GPU = GPUS = ("cuda:0", "cuda:1")
FATAL_FAULTS = ("raise", "exit", "kill")
POOLS = ("thread_pool", "process_pool")
LEFT_OPEN, IN_A_GLOBAL = ("open", "open_global"), ("global", "open_global")  # of the endings
Options = dict[str, Any]
Settings = Any  # a value for every option, as attributes
_ALL = "collector batched evaluator env"


@dataclass(frozen=True)
class Option:
    values: tuple[Any, ...]  # the plain one first, then from the simplest
    share: float  # of the cases in which it is drawn
    # Given the options above it, and a value. TorchRL's documentation rules out the rest, unless
    # a comment says why.
    applies: Callable[[Settings, Any], object] = lambda _case, _value: True
    subjects: str = "collector"


def is_multi(case: Settings, _value: object = None) -> bool:
    """Whether it is a collector with worker processes."""
    return bool(case.collector != "single")


def has_processes(case: Settings, _value: object = None) -> bool:
    return is_multi(case) or case.processes or case.env in ("parallel", "process_pool")


def _yields(case: Settings, _value: object = None) -> bool:
    return not case.replay_buffer


def _joins_workers(case: Settings, _value: object = None) -> bool:
    return case.collector == "sync" and _yields(case)


def _has_fixed_rollouts(case: Settings, _value: object = None) -> bool:
    return not case.trajs_per_batch


def _may_use(case: Settings, device: str) -> bool:
    if device == "each" and (case.collector == "single" or case.workers < 2):
        return False
    return device == "cpu" or case.start_method != "fork"  # CUDA does not survive a fork


def _may_hold_the_policy(case: Settings, device: str) -> bool:
    has_weights = case.policy != "function" and not case.policy_factory
    return has_weights and _may_use(case, device)


def _goes_with(case: Settings, subject: str) -> bool:
    return bool(case.users_env) == (subject == "fitness")


def _suits_subject(case: Settings, env: str) -> bool:
    return case.subject == "env" or (env not in POOLS and case.subject != "batched")


def _suits_buffer(case: Settings, storage: str) -> bool:
    if storage == "2d":  # whose rows are the envs of one worker
        is_one_batch = case.env != "plain" and case.collector == "single"
        return is_one_batch and case.replay_buffer == "extend" and not case.trajs_per_batch
    if storage == "transform":  # which needs whole rollouts of one shape
        return case.replay_buffer == "extend" and not case.trajs_per_batch and case.env == "plain"
    return bool(case.replay_buffer) and (storage != GPU or not is_multi(case))


def _suits_policy(case: Settings, scheme: str) -> bool:
    has_weights = case.policy != "function" and case.policy_factory != "each"
    # Without a scheme that sends them, a worker has weights only from a factory.
    return bool(is_multi(case) and has_weights and (scheme != "none" or case.policy_factory))


def _can_fail_so(case: Settings, fault: str) -> bool:
    if case.scheme == "atomic":  # which waits a minute for a dead worker, as it says
        return fault == "slow"
    return fault == "raise" or has_processes(case)


def _can_fail_then(case: Settings, when: object) -> bool:
    # A preempted worker may never get that far.
    is_reached = case.fault and not case.preemptive_threshold
    return bool(is_reached) and (when == 6 or case.fault != "slow")


_FLAG, _DEVICES = (False, True), (None, "cpu", *GPUS)
OPTIONS = {
    # What is tested.
    "users_env": Option(_FLAG, 0, subjects=_ALL),  # the one that the scenario names
    "subject": Option(
        ("collector", "env", "batched", "evaluator", "fitness"), 0.3, _goes_with, _ALL
    ),
    "collector": Option(("single", "sync", "async"), 0.68),
    "workers": Option((2, 1, 3), 0.2, is_multi),
    "processes": Option(_FLAG, 0.5, subjects="batched evaluator"),
    # The env.
    "env": Option(("plain", "serial", "parallel", *POOLS), 0.6, _suits_subject, _ALL),
    "env_buffers": Option((None, False), 0.35, lambda c, _: c.env in ("serial", "parallel"), _ALL),
    "env_batch_size": Option(_FLAG, 0.25, subjects="env"),
    "observation": Option(
        ("flat", "nested", "agents", "large", "text", "own_text"), 0.22, subjects=_ALL
    ),
    "done": Option(("both", "done", "terminated", "truncated", "nested"), 0.2, subjects=_ALL),
    "long_episodes": Option(_FLAG, 0.15, subjects=_ALL),
    "transform": Option(_FLAG, 0.12, lambda c, _: c.done != "nested", _ALL),
    "create_env_kwargs": Option(_FLAG, 0.08, subjects="collector batched"),
    "start_method": Option(("spawn", "fork", "forkserver"), 0.12, has_processes, "collector env"),
    "parent_cuda": Option(_FLAG, 0.6, lambda c, _: c.start_method == "fork", "collector env"),
    "own_device": Option((None, *GPUS), 0.06, _may_use, "collector env"),
    # The policy.
    "policy": Option(
        ("module", "buffer", "outputs", "recurrent", "function"),
        0.3,
        lambda c, kind: kind != "recurrent" or c.done != "nested",
        _ALL,
    ),
    "policy_factory": Option(
        (None, True, "each"),
        0.2,
        lambda c, kind: kind is True or (is_multi(c) and c.policy != "function"),
        "collector batched evaluator",
    ),
    "learner_device": Option((None, *GPUS), 0.08, _may_hold_the_policy),
    "scheme": Option(
        (None, "shared", "queue", "atomic", "state_dict", "none"),
        0.2,
        _suits_policy,
    ),
    "track_policy_version": Option(_FLAG, 0.2, lambda c, _: c.env == "plain"),
    "update_at_each_batch": Option(
        _FLAG, 0.1, lambda c, _: is_multi(c) and c.policy != "function" and not c.policy_factory
    ),
    "exploration_type": Option((None, "MEAN"), 0.08, subjects="collector batched"),
    # The collector.
    "replay_buffer": Option(
        (None, "extend", "add"),
        0.18,
        lambda c, how: how == "extend" or c.subject == "collector",
        "collector batched",
    ),
    "trajs_per_batch": Option(
        (None, 2), 0.1, lambda c, _: c.replay_buffer != "add", "collector batched"
    ),
    "traj_format": Option((None, "cat"), 0.25, lambda c, _: c.trajs_per_batch and _yields(c)),
    "storage": Option((None, "transform", "2d", "cpu", GPU), 0.5, _suits_buffer),
    "frames_per_batch": Option(  # 13 divides among no workers
        (12, 13, "each"),
        0.15,
        lambda c, size: size == 13 or (c.collector == "async" and c.env == "plain"),
        "collector batched",
    ),
    "max_frames_per_traj": Option((None, 4), 0.15, subjects="collector evaluator"),
    # These are about the ends of batches, which whole trajectories and single frames lack.
    "reset_at_each_iter": Option(_FLAG, 0.1, _has_fixed_rollouts),
    "set_truncated": Option(
        _FLAG, 0.1, lambda c, _: c.replay_buffer != "add" and _has_fixed_rollouts(c)
    ),
    "split_trajs": Option(_FLAG, 0.12, lambda c, _: _yields(c) and _has_fixed_rollouts(c)),
    # Random actions leave a recurrent policy's memory behind.
    "init_random_frames": Option((None, 12, 18), 0.15, lambda c, _: c.policy != "recurrent"),
    "postproc": Option(
        (None, True, "function"), 0.15, lambda c, _: c.replay_buffer != "add", "collector batched"
    ),
    "cat_results": Option(
        ("stack", -1, 0), 0.25, lambda c, _: _joins_workers(c) and c.env_buffers is None
    ),
    "preemptive_threshold": Option(  # a worker alone has nobody to be preempted by
        (None, 0.5), 0.25, lambda c, _: _joins_workers(c) and c.cat_results != 0 and c.workers > 1
    ),
    "use_buffers": Option(
        (None, False), 0.12, lambda c, _: _yields(c) and c.cat_results == "stack"
    ),
    "return_same_td": Option(_FLAG, 0.1, lambda c, _: _yields(c) and not is_multi(c)),
    "compact_obs": Option(_FLAG, 0.03),
    "device": Option(_DEVICES, 0.07, _may_use, "collector batched evaluator"),
    "env_device": Option(_DEVICES, 0.1, _may_use),
    "policy_device": Option((*_DEVICES, "each"), 0.2, _may_use),
    "storing_device": Option(_DEVICES, 0.1, lambda c, to: _yields(c) and _may_use(c, to)),
    "keep_batches": Option(
        _FLAG, 0.25, lambda c, _: _yields(c) and not c.return_same_td, "collector batched env"
    ),
    # How an AsyncEnvPool's processes exchange data.
    "exchange": Option(
        (None, "queue", "auto", "grouped", "slots"),
        0.7,
        lambda c, how: (
            (c.processes or c.env == "process_pool")
            and (how != "slots" or (c.processes and c.policy_factory))
        ),
        "batched env",
    ),
    "per_env": Option(_FLAG, 0.3, lambda c, _: not c.processes and c.env != "plain", "evaluator"),
    "fault": Option((None, *FATAL_FAULTS, "slow"), 0.18, _can_fail_so, _ALL),
    "fault_step": Option((1, 6, "reset", "seed"), 0.7, _can_fail_then, _ALL),
    # Without one, a program skips the interpreter's exit, which takes as long as the rest of it.
    "ending": Option(
        (None, "exit", "global", *LEFT_OPEN), 0.08, lambda c, _: not c.fault, subjects=_ALL
    ),
}
# The others are about our own env, or need a policy, which knows that env's keys.
_WITH_A_USERS_ENV = (
    *("subject", "collector", "workers", "env", "env_buffers", "start_method", "frames_per_batch"),
    *("max_frames_per_traj", "reset_at_each_iter", "set_truncated", "split_trajs", "cat_results"),
    *("use_buffers", "return_same_td", "storing_device", "ending"),
)
PLAIN = {name: option.values[0] for name, option in OPTIONS.items()}


def settings_of(options: Mapping[str, Any]) -> Settings:
    return SimpleNamespace(**{**PLAIN, **options})


def applicable(options: Mapping[str, Any]) -> Options:
    """Return the options that go together, in the order in which they are described."""
    settings, kept = settings_of({}), {}
    for name, option in OPTIONS.items():
        value = options.get(name, PLAIN[name])
        is_of_the_subject = settings.subject in option.subjects.split()
        if settings.users_env and name not in _WITH_A_USERS_ENV:
            continue
        if value != PLAIN[name] and is_of_the_subject and option.applies(settings, value):
            kept[name] = value
            setattr(settings, name, value)
    return kept

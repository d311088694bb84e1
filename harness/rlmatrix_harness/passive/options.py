"""How a user's collector was made, in the words of a case of `stress`."""

import multiprocessing
from collections.abc import Mapping
from typing import Any

import torch

from rlmatrix_harness.stress.options import GPU, SECOND_GPU

# By argument, the value that stands for any other than its default.
_IF_GIVEN = {
    "split_trajs": True,
    "set_truncated": True,
    "reset_at_each_iter": True,
    "postproc": True,
    "return_same_td": True,
    "update_at_each_batch": True,
    "track_policy_version": True,
    "policy_factory": True,
    "trajs_per_batch": 2,
    "init_random_frames": 12,
    "max_frames_per_traj": 4,
}
_DEVICES = ("device", "env_device", "policy_device", "storing_device")
_ENVS = {"SerialEnv": "serial", "ParallelEnv": "parallel"}


def options_of(collector: Any, kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of the case that is most like a collector, made with `given` arguments."""
    has_workers = kind != "single"
    options: dict[str, Any] = {}
    if has_workers:
        options["collector"] = kind
    options |= {name: value for name, value in _IF_GIVEN.items() if _is_set(given.get(name))}
    options |= {name: _device(given[name]) for name in _DEVICES if given.get(name) is not None}
    workers = getattr(collector, "num_workers", 2)
    if has_workers and workers != 2:
        options["workers"] = min(workers, 3)
    if given.get("use_buffers") is False:
        options["use_buffers"] = False
    threshold = given.get("preemptive_threshold") or 0
    if 0 < threshold < 1:
        options["preemptive_threshold"] = 0.5
    if given.get("replay_buffer") is not None:
        options["replay_buffer"] = "extend" if getattr(collector, "extend_buffer", False) else "add"
    if has_workers and multiprocessing.get_start_method(allow_none=True) == "fork":
        options["start_method"] = "fork"
        if torch.cuda.is_initialized():
            options["parent_cuda"] = True
    return options | _policy_options(given) | _env_options(collector, given)


def _is_set(value: object) -> bool:
    """Return whether an argument has a value. TorchRL takes -1 and 0 for "none"."""
    return value > 0 if isinstance(value, int) else value is not None


def _device(value: Any) -> str:
    """Return a case's word for a device, or for a list with a device for each worker."""
    names = value if isinstance(value, list | tuple) else [value]
    devices = {torch.device(name) for name in names}
    if len(devices) > 1:
        return "each"
    (device,) = devices
    if device.type != "cuda":
        return str(device.type)
    return SECOND_GPU if device.index else GPU


def _policy_options(given: Mapping[str, Any]) -> dict[str, Any]:
    options = {}
    policy = given.get("policy")
    if isinstance(policy, torch.nn.Module):
        weights = next(policy.parameters(), None)
        if weights is not None and weights.is_cuda:
            options["learner_device"] = _device(weights.device)
    schemes = given.get("weight_sync_schemes") or {}
    scheme = schemes.get("policy")
    if type(scheme).__name__ == "MultiProcessWeightSyncScheme":
        sends_a_state_dict = getattr(scheme, "strategy_str", None) == "state_dict"
        options["scheme"] = "state_dict" if sends_a_state_dict else "queue"
    return options


def _env_options(collector: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that describe the env. Only one in this process can be looked at."""
    env = vars(collector).get("env")
    if env is None:
        return {}
    options = {}
    is_moved = given.get("env_device") is not None or given.get("device") is not None
    is_on_a_gpu = env.device is not None and env.device.type == "cuda"
    if is_on_a_gpu and not is_moved:
        options["own_device"] = _device(env.device)
    while type(env).__name__ == "TransformedEnv":
        env = env.base_env
    if kind := _ENVS.get(type(env).__name__):
        options["env"] = kind
    return options

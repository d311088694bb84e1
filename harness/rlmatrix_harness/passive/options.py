"""How a user's collector was made, in the words of a case of `stress`."""

import multiprocessing
from collections.abc import Mapping
from typing import Any

import torch

from rlmatrix_harness.stress.options import GPU, SECOND_GPU

# By argument, the value that stands for any other than its default.
_IF_GIVEN = {
    **{"split_trajs": True, "set_truncated": True, "reset_at_each_iter": True, "postproc": True},
    **{"return_same_td": True, "update_at_each_batch": True, "track_policy_version": True},
    **{"policy_factory": True, "trajs_per_batch": 2, "init_random_frames": 12},
    "max_frames_per_traj": 4,
}
_DEVICES = ("device", "env_device", "policy_device", "storing_device")
_ENVS = {"SerialEnv": "serial", "ParallelEnv": "parallel"}


def options_of(collector: Any, kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {} if kind == "single" else {"collector": kind}
    options |= {name: value for name, value in _IF_GIVEN.items() if _is_set(given.get(name))}
    options |= {name: _device(given[name]) for name in _DEVICES if given.get(name) is not None}
    if (workers := getattr(collector, "num_workers", 2)) != 2 and kind != "single":
        options["workers"] = min(workers, 3)
    if given.get("use_buffers") is False:
        options["use_buffers"] = False
    if 0 < (given.get("preemptive_threshold") or 0) < 1:
        options["preemptive_threshold"] = 0.5
    if given.get("replay_buffer") is not None:
        options["replay_buffer"] = "extend" if getattr(collector, "extend_buffer", False) else "add"
    if kind != "single" and multiprocessing.get_start_method(allow_none=True) == "fork":
        options["start_method"] = "fork"
        if torch.cuda.is_initialized():
            options["parent_cuda"] = True
    return options | _of_the_policy(given) | _of_the_env(collector, given)


def _is_set(value: object) -> bool:
    """TorchRL takes -1 and 0 for "none"."""
    return value > 0 if isinstance(value, int) else value is not None


def _device(value: Any) -> str:
    devices = {*map(torch.device, value if isinstance(value, list | tuple) else [value])}
    if len(devices) > 1:
        return "each"
    (device,) = devices
    if device.type != "cuda":
        return str(device.type)
    return SECOND_GPU if device.index else GPU


def _of_the_policy(given: Mapping[str, Any]) -> dict[str, Any]:
    options, policy = {}, given.get("policy")
    weights = next(policy.parameters(), None) if isinstance(policy, torch.nn.Module) else None
    if weights is not None and weights.is_cuda:
        options["learner_device"] = _device(weights.device)
    scheme = (given.get("weight_sync_schemes") or {}).get("policy")
    if type(scheme).__name__ == "MultiProcessWeightSyncScheme":
        is_a_dict = getattr(scheme, "strategy_str", None) == "state_dict"
        options["scheme"] = "state_dict" if is_a_dict else "queue"
    return options


def _of_the_env(collector: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Only an env in this process can be looked at."""
    options, env = dict[str, Any](), vars(collector).get("env")
    if env is None:
        return options
    is_moved = given.get("env_device") is not None or given.get("device") is not None
    if env.device is not None and env.device.type == "cuda" and not is_moved:
        options["own_device"] = _device(env.device)
    while type(env).__name__ == "TransformedEnv":
        env = env.base_env
    if kind := _ENVS.get(type(env).__name__):
        options["env"] = kind
    return options

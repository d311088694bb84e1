"""What a case of Collector, MultiSyncCollector or MultiAsyncCollector must deliver."""

import math
from dataclasses import dataclass
from typing import Any

from rlmatrix_harness.stress.options import GPUS, Settings, is_multi
from rlmatrix_harness.stress.program import Checks, Program
from rlmatrix_harness.stress.subjects import parts

RESUMED_NAMES = 50  # is added to the names of a resumed collector's envs
UPDATES = ("update", "send", "send_module", "send_each", "train", "pause_update")


@dataclass(frozen=True)
class Shape:
    workers: int
    envs: int  # of each worker
    steps: int  # of each env in a batch
    size: int  # of a batch
    frames_per_batch: int

    @property
    def names(self) -> list[int]:
        return [10 * worker + env for worker in range(self.workers) for env in range(self.envs)]


def shape_of(case: Settings) -> Shape:
    workers, envs = case.workers if is_multi(case) else 1, 1 if case.env == "plain" else 2
    joined = 1 if case.collector == "async" else workers
    asked = 13 if case.frames_per_batch == 13 else 12
    steps = math.ceil(math.ceil(asked / joined) / envs)
    return Shape(workers, envs, steps, steps * envs * joined, asked)


def checks(program: Program) -> Checks:
    """Return the checks that hold for this program, each with what the model expects."""
    case, model = program.case, program.model
    found: Checks = {}
    if model.has_called("resume"):
        found["lost_progress"] = {}
    if model.has_called("restart"):
        found["left_after_shutdown"] = {}
    if model.has_called("pause", "pause_update", "pause_ask"):
        found["ran_while_paused"] = {}
    if model.has_called("soak") and not case.keep_batches:
        # One for most batches. An async collector also has whole batches in flight.
        found["growth_with_batches"] = {"allowed": 75 if case.collector == "async" else 15}
    is_empty = not model.batches and not model.has_called("start")
    if is_empty or case.storage == "transform":  # which rewrites the frames, and holds some back
        return found
    found |= parts.checks_of_any_frame(case, explores=not case.exploration_type)
    return found | _of_order(program) | _of_amounts(program) | _of_policy(program)


def _interrupted(program: Program) -> list[int]:
    """Return the batches, after the first, that follow a reset, a seed or a load."""
    model = program.model
    return sorted(
        {*model.resets, *model.partial_resets, *model.possible_resets, *model.loads} - {0}
    )


def _is_racy(program: Program) -> bool:
    """Whether the moment at which a call takes effect is a matter of timing."""
    case, model = program.case, program.model
    if model.has_called("start"):
        return True
    # A call drops what an async worker has in flight, or what waits to be a whole trajectory.
    runs_ahead = case.collector == "async" or case.trajs_per_batch
    return bool(runs_ahead) and bool(_interrupted(program))


def _of_order(program: Program) -> Checks:
    case, model, shape = program.case, program.model, shape_of(program.case)
    is_racy, every_batch = _is_racy(program), [*range(1, max(model.batches, 1) * 2)]
    # An async worker goes on collecting, by design, over a batch that it could not hand in.
    may_drop = case.collector == "async" and (
        case.replay_buffer
        or case.update_at_each_batch
        or model.has_called(*UPDATES, "ask", "beside")
    )
    is_numbered = not (
        model.has_called("start") and (case.set_truncated or case.reset_at_each_iter)
    )
    # So does any worker that runs free, over one during which it was told something.
    may_skip = may_drop or (is_racy and (is_multi(case) or not model.has_called("start")))
    gaps: object = bool(may_skip)
    is_assembled = case.trajs_per_batch and not (case.collector == "async" or case.replay_buffer)
    if is_assembled:  # a call drops what waits to be a whole trajectory, there and then
        gaps = _interrupted(program)
    found: Checks = {"lost_or_repeated_frames": {"gaps": gaps} if gaps else {}}
    if case.trajs_per_batch and not (model.loads and any(model.loads)):
        found["incomplete_trajectory"] = {}
    if is_numbered and not (case.set_truncated and may_skip):
        found["wrong_done_flags"] = parts.episode_ends(case)
    if not is_racy:
        resets: dict[str, Any] = {
            "longest": case.max_frames_per_traj,
            "asked": every_batch if case.reset_at_each_iter else model.resets,
            "allowed": every_batch
            if case.set_truncated
            else [*model.possible_resets, *model.partial_resets, *model.loads],
        }
        found["wrong_reset"] = {name: value for name, value in resets.items() if value}
    if is_numbered and not (is_racy and model.loads):
        # From torchrl 0.15, a load starts a new trajectory.
        new_from = every_batch if case.set_truncated else model.loads
        found["wrong_traj_ids"] = {"new_from": new_from} if new_from else {}
    is_steady = not (is_racy or case.reset_at_each_iter or case.set_truncated)
    others = {*model.resets, *model.possible_resets, *model.loads}
    if is_steady and shape.envs == 1 and (alone := sorted({*model.partial_resets} - others)):
        found["wrong_partial_reset"] = {"batches": alone, "env": 0}
    is_padded = case.split_trajs or (case.trajs_per_batch and not case.traj_format)
    if is_padded and not case.replay_buffer:
        found["wrong_split"] = {}
    elif not (case.replay_buffer or case.trajs_per_batch):
        order = (lambda name: (name % 10, name)) if case.cat_results == -1 else None
        found["rows_out_of_order"] = {"names": sorted(shape.names, key=order)}
    return found


def _of_amounts(program: Program) -> Checks:
    case, model, shape = program.case, program.model, shape_of(program.case)
    found: Checks = {}
    is_async, is_started = case.collector == "async", model.has_called("start")
    is_uneven = case.preemptive_threshold or case.trajs_per_batch or case.frames_per_batch == "each"
    if not (is_async or case.trajs_per_batch or is_started or model.has_called("resume")):
        found["missing_envs"] = {"names": shape.names}
    if not (is_uneven or case.replay_buffer):
        found["wrong_batch_size"] = {"sizes": [shape.size] * model.batches}
    elif case.replay_buffer and not (
        is_uneven or is_started or (is_async and model.total_frames < 0)
    ):
        least = model.total_frames if model.total_frames > 0 else shape.size * model.batches
        found["too_few_frames"] = {"least": least}
    random = math.ceil((case.init_random_frames or 0) / shape.size) * shape.size
    if not random:
        found["wrong_random_frames"] = {}
    elif not (is_uneven or _is_racy(program)):
        # A buffer's own count ends them, and an async worker hears of their end a batch late.
        fewest = case.init_random_frames if case.replay_buffer else random
        found["wrong_random_frames"] = {
            "fewest": min(fewest, shape.size * model.batches),
            "most": random + (2 * shape.workers * shape.size if is_async else 0),
        }
    return found


def _of_policy(program: Program) -> Checks:
    case, model, shape = program.case, program.model, shape_of(program.case)
    found: Checks = {}
    is_async = case.collector == "async"
    has_more_batches = case.preemptive_threshold and model.total_frames > 0  # than the model's
    is_timed = not (case.trajs_per_batch or has_more_batches or model.has_called("start"))
    is_timed = is_timed and not (is_async and case.replay_buffer) and case.scheme != "none"
    if is_timed and model.version > 1:
        # An async worker may be one of its batches behind.
        found["stale_weights"] = {"versions": model.versions, **({"lag": 1} if is_async else {})}
    is_sent = model.version > 1 and case.scheme != "none" and case.policy_factory != "each"
    if model.has_called("start") and is_sent and not case.init_random_frames:
        found["update_never_arrives"] = {"version": model.version}
    if case.policy_factory == "each":
        found["another_workers_weights"] = {}
    is_counted = not (is_async or case.update_at_each_batch or model.loads)
    if case.track_policy_version and is_timed and is_counted:
        found["wrong_policy_version"] = {"updates": model.updates}
    is_seen = model.seeded_before == 0 or (is_timed and not is_async and model.seeded_before)
    is_lost = case.compact_obs or case.preemptive_threshold or model.has_called("resume")
    if is_seen and model.batches > (model.seeded_before or 0) and not is_lost:
        found["wrong_seeds"] = {"is_static": True} if model.is_seed_static else {}
    if policy_on := case.policy_device or case.device:
        on_gpu = dict.fromkeys(GPUS, shape.names)
        on_gpu["each"] = [name for name in shape.names if name >= 10]
        found["wrong_policy_device"] = {"on_gpu": on_gpu.get(policy_on, [])}
    # A batched env has a device of its own, and passes the data on to its members'.
    if (env_on := case.env_device or case.device) and case.env == "plain" and not case.compact_obs:
        found["wrong_env_device"] = {"on_gpu": env_on in GPUS}
    if (stored_on := case.storing_device or case.device) and not case.replay_buffer:
        found["wrong_storing_device"] = {"device": stored_on}
    return found

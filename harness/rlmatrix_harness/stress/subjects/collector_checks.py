"""What a case of Collector, MultiSyncCollector or MultiAsyncCollector must deliver."""

import math
from dataclasses import dataclass
from typing import Any

from rlmatrix_harness.stress.options import GPUS, Settings, is_multi
from rlmatrix_harness.stress.program import Checks, Program
from rlmatrix_harness.stress.subjects import parts

NAMES_PER_WORKER = 10  # so the tens of an env's name tell its worker
# The calls that a worker must answer, apart from those that take batches or end episodes.
_MESSAGES = (
    "update send send_module send_dict send_named send_in_turn send_each train pause_update "
    "ask ask_policy unprofile"
).split()


@dataclass(frozen=True)
class Shape:
    """How a collector's batches are made up."""

    workers: int
    envs: int  # of each worker
    steps: int  # of each env in a batch
    size: int  # of a batch
    frames_per_batch: int  # as asked for, which the size rounds up

    @property
    def names(self) -> list[int]:
        """The names of all its envs."""
        return [
            NAMES_PER_WORKER * worker + env
            for worker in range(self.workers)
            for env in range(self.envs)
        ]


def shape_of(settings: Settings) -> Shape:
    """Return the shape of the batches that a collector with these settings delivers."""
    workers = settings.workers if is_multi(settings) else 1
    envs = 1 if settings.env == "plain" else 2
    workers_in_a_batch = 1 if settings.collector == "async" else workers
    frames_per_batch = 13 if settings.frames_per_batch == 13 else 12
    frames_per_worker = math.ceil(frames_per_batch / workers_in_a_batch)
    steps = math.ceil(frames_per_worker / envs)
    size = steps * envs * workers_in_a_batch
    return Shape(workers, envs, steps, size, frames_per_batch)


def checks_for(program: Program) -> Checks:
    """Return the checks that hold for this program, each with what the model expects."""
    settings = program.settings
    model = program.model
    checks = _checks_of_calls(program)
    is_empty = not model.batches and not model.has_called("start")
    # A buffer's transform rewrites the frames, and holds some back.
    if is_empty or settings.storage == "transform":
        return checks
    checks |= parts.checks_of_any_frame(settings, explores=not settings.exploration_type)
    checks |= _checks_of_continuity(program)
    checks |= _checks_of_episodes(program)
    checks |= _checks_of_rows(program)
    checks |= _checks_of_amounts(program)
    checks |= _checks_of_random_frames(program)
    checks |= _checks_of_weights(program)
    checks |= _checks_of_seeds(program)
    checks |= _checks_of_devices(settings)
    return checks


def _checks_of_calls(program: Program) -> Checks:
    """Return the checks of what certain calls record, which need no frames."""
    settings = program.settings
    model = program.model
    checks: Checks = {}
    if model.has_called("resume"):
        checks["lost_progress"] = {}
    if model.has_called("restart"):
        checks["left_after_shutdown"] = {}
    if model.has_called("pause", "pause_update", "pause_ask"):
        checks["ran_while_paused"] = {}
    if model.has_called("soak") and not settings.keep_batches:
        # One for most batches. An async collector also has whole batches in flight.
        checks["growth_with_batches"] = {"allowed": 75 if settings.collector == "async" else 15}
    return checks


def _interrupted_batches(program: Program) -> list[int]:
    """Return the batches, after the first, that follow a reset, a seed or a load."""
    model = program.model
    moments = {*model.resets, *model.partial_resets, *model.possible_resets, *model.loads}
    return sorted(moments - {0})


def _is_racy(program: Program) -> bool:
    """Whether the moment at which a call takes effect is a matter of timing."""
    settings = program.settings
    if program.model.has_called("start"):
        return True
    # A call drops what an async worker has in flight, or what waits to be a whole trajectory.
    runs_ahead = settings.collector == "async" or settings.trajs_per_batch
    return bool(runs_ahead) and bool(_interrupted_batches(program))


def _may_skip_frames(program: Program) -> bool:
    """Whether TorchRL intends that an env's steps may not follow on."""
    settings = program.settings
    model = program.model
    # An async worker goes on collecting, by design, over a batch that it could not hand in.
    is_kept_from_handing_in = (
        settings.replay_buffer
        or settings.update_at_each_batch
        or model.has_called(*_MESSAGES, "beside")
    )
    if settings.collector == "async" and is_kept_from_handing_in:
        return True
    # So does any worker that runs free, over one during which it was told something.
    runs_free_in_a_thread = model.has_called("start") and not is_multi(settings)
    return _is_racy(program) and not runs_free_in_a_thread


def _checks_of_continuity(program: Program) -> Checks:
    settings = program.settings
    assembles_trajectories = settings.trajs_per_batch and not (
        settings.collector == "async" or settings.replay_buffer
    )
    # Whether any batch may follow a gap, or else which ones may.
    gaps: bool | list[int] = _may_skip_frames(program)
    if assembles_trajectories:
        # A load drops what waits to be delivered, there and then. After a reset, whole ones that
        # were waiting may still come. The gap is then inside a batch, which no list can say.
        gaps = _interrupted_batches(program)
        if set(gaps) - set(program.model.loads):
            gaps = True
    checks: Checks = {"lost_or_repeated_frames": {"gaps": gaps} if gaps else {}}
    is_loaded_midway = any(moment > 0 for moment in program.model.loads)
    if settings.trajs_per_batch and not is_loaded_midway:
        checks["incomplete_trajectory"] = {}
    return checks


def _checks_of_episodes(program: Program) -> Checks:
    """Return the checks of done flags, resets and the ids of trajectories."""
    settings = program.settings
    model = program.model
    is_racy = _is_racy(program)
    cuts_at_batch_ends = settings.set_truncated or settings.reset_at_each_iter
    knows_episode_ends = not (model.has_called("start") and cuts_at_batch_ends)
    checks: Checks = {}
    if knows_episode_ends and not (settings.set_truncated and _may_skip_frames(program)):
        checks["wrong_done_flags"] = parts.episode_ends(settings)
    if not is_racy:
        checks["wrong_reset"] = _expected_resets(program)
    if knows_episode_ends and not (is_racy and model.loads):
        # From torchrl 0.15, a load starts a new trajectory.
        new_from = _every_batch(program) if settings.set_truncated else model.loads
        checks["wrong_traj_ids"] = {"new_from": new_from} if new_from else {}
    other_moments = {*model.resets, *model.possible_resets, *model.loads}
    only_partial = sorted(set(model.partial_resets) - other_moments)
    is_steady = not (is_racy or cuts_at_batch_ends)
    if only_partial and is_steady and shape_of(settings).envs == 1:
        checks["wrong_partial_reset"] = {"batches": only_partial, "env": 0}
    return checks


def _every_batch(program: Program) -> list[int]:
    """Return the numbers of all batches after the first, with as many again to spare."""
    settings = program.settings
    factor = 2
    if settings.preemptive_threshold:  # a batch may then hold only one step of each env
        factor = max(factor, shape_of(settings).steps)
    return list(range(1, max(program.model.batches, 1) * factor))


def _expected_resets(program: Program) -> dict[str, Any]:
    """Return what `wrong_reset` must know: where a reset must come, and where one may."""
    settings = program.settings
    model = program.model
    asked = _every_batch(program) if settings.reset_at_each_iter else model.resets
    if settings.set_truncated:
        allowed = _every_batch(program)
    else:
        allowed = [*model.possible_resets, *model.partial_resets, *model.loads]
    expected = {"longest": settings.max_frames_per_traj, "asked": asked, "allowed": allowed}
    return {name: value for name, value in expected.items() if value}


def _checks_of_rows(program: Program) -> Checks:
    settings = program.settings
    if settings.replay_buffer:
        return {}
    is_padded = settings.split_trajs or (settings.trajs_per_batch and not settings.traj_format)
    if is_padded:
        return {"wrong_split": {}}
    if settings.trajs_per_batch:
        return {}
    names = shape_of(settings).names
    if settings.cat_results == -1:  # a row has the same env of each worker
        names.sort(key=lambda name: (name % NAMES_PER_WORKER, name))
    return {"rows_out_of_order": {"names": names}}


def _has_uneven_batches(settings: Settings) -> bool:
    return bool(
        settings.preemptive_threshold
        or settings.trajs_per_batch
        or settings.frames_per_batch == "each"
    )


def _checks_of_amounts(program: Program) -> Checks:
    settings = program.settings
    model = program.model
    shape = shape_of(settings)
    is_async = settings.collector == "async"
    checks: Checks = {}
    if not (is_async or settings.trajs_per_batch or model.has_called("start", "resume")):
        checks["missing_envs"] = {"names": shape.names}
    if _has_uneven_batches(settings):
        return checks
    fills_at_its_own_pace = model.has_called("start") or (is_async and model.total_frames < 0)
    if not settings.replay_buffer:
        checks["wrong_batch_size"] = {"sizes": [shape.size] * model.batches}
    elif not fills_at_its_own_pace:
        least = model.total_frames if model.total_frames > 0 else shape.size * model.batches
        checks["too_few_frames"] = {"least": least}
    return checks


def _checks_of_random_frames(program: Program) -> Checks:
    settings = program.settings
    if not settings.init_random_frames:
        return {"wrong_random_frames": {}}
    if _has_uneven_batches(settings) or _is_racy(program):
        return {}
    shape = shape_of(settings)
    in_whole_batches = math.ceil(settings.init_random_frames / shape.size) * shape.size
    # A buffer's own count ends them, and an async worker hears of their end a batch late.
    fewest = settings.init_random_frames if settings.replay_buffer else in_whole_batches
    most = in_whole_batches
    if settings.collector == "async":
        most += 2 * shape.workers * shape.size
    delivered = shape.size * program.model.batches
    return {"wrong_random_frames": {"fewest": min(fewest, delivered), "most": most}}


def _is_in_step_with_model(program: Program) -> bool:
    """Whether the model knows, for each batch, which calls took effect before it."""
    settings = program.settings
    model = program.model
    has_more_batches_than_model = settings.preemptive_threshold and model.total_frames > 0
    async_fills_a_buffer = settings.collector == "async" and settings.replay_buffer
    return not (
        settings.trajs_per_batch
        or has_more_batches_than_model
        or model.has_called("start")
        or async_fills_a_buffer
        or settings.scheme == "none"
    )


def _checks_of_weights(program: Program) -> Checks:
    settings = program.settings
    model = program.model
    is_async = settings.collector == "async"
    is_in_step = _is_in_step_with_model(program)
    is_updated = model.version > 1
    checks: Checks = {}
    if is_in_step and is_updated:
        checks["stale_weights"] = {"versions": model.versions}
        if is_async:  # whose worker may be one of its batches behind
            checks["stale_weights"]["lag"] = 1
    is_sent = is_updated and settings.scheme != "none" and settings.policy_factory != "each"
    if model.has_called("start") and is_sent and not settings.init_random_frames:
        checks["update_never_arrives"] = {"version": model.version}
    if settings.policy_factory == "each":
        checks["another_workers_weights"] = {}
    is_counted = not (is_async or settings.update_at_each_batch or model.loads)
    if settings.track_policy_version and is_in_step and is_counted:
        checks["wrong_policy_version"] = {"updates": model.updates}
    return checks


def _checks_of_seeds(program: Program) -> Checks:
    settings = program.settings
    model = program.model
    if model.seeded_before is None or model.batches <= model.seeded_before:
        return {}
    shows_at_once = _is_in_step_with_model(program) and settings.collector != "async"
    is_seen = model.seeded_before == 0 or shows_at_once
    is_lost = settings.compact_obs or settings.preemptive_threshold or model.has_called("resume")
    if not is_seen or is_lost:
        return {}
    return {"wrong_seeds": {"is_static": True} if model.is_seed_static else {}}


def _checks_of_devices(settings: Settings) -> Checks:
    checks: Checks = {}
    policy_device = settings.policy_device or settings.device
    if policy_device:
        checks["wrong_policy_device"] = {"on_gpu": _envs_with_gpu_policy(settings, policy_device)}
    env_device = settings.env_device or settings.device
    # A batched env has a device of its own, and passes the data on to its members'.
    if env_device and settings.env == "plain" and not settings.compact_obs:
        checks["wrong_env_device"] = {"on_gpu": env_device in GPUS}
    storing_device = settings.storing_device or settings.device
    if storing_device and not settings.replay_buffer:
        checks["wrong_storing_device"] = {"device": storing_device}
    return checks


def _envs_with_gpu_policy(settings: Settings, policy_device: str) -> list[int]:
    names = shape_of(settings).names
    if policy_device == "each":  # the first worker's is on the CPU
        return [name for name in names if name >= NAMES_PER_WORKER]
    return names if policy_device in GPUS else []

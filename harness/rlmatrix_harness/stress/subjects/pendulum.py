"""How a stock script makes TorchRL's Pendulum stand in for our env."""

from rlmatrix_harness.stress.options import GPUS, Settings, is_multi
from rlmatrix_harness.stress.program import Program, call, literal

CLASS = "PendulumEnv"
POLICY = 'TensorDictModule(torch.nn.PReLU(), ["th"], ["action"])'
_DEVICES = "device env_device policy_device storing_device batch_device learner_device".split()


def new_env(program: Program, env_class: str) -> str:
    """Return the source that makes an env of Pendulum's class, or of a stand-in's."""
    settings = program.settings
    device = _device(settings)
    env = call(env_class, device=literal(device)) if device else call(env_class)
    if not _needs_episodes(program):
        return env
    steps = 4 if is_multi(settings) else 5  # which do not divide an env's part of a batch
    return call("TransformedEnv", env, f"StepCounter(max_steps={steps})")


def suits_its_policy(settings: Settings) -> bool:
    """Whether its action may be a scalar, since nothing makes room for one from Pendulum's spec."""
    has_env_buffers = settings.env != "plain" and settings.env_buffers is not False
    makes_room = settings.replay_buffer or settings.init_random_frames or has_env_buffers
    return settings.policy == "outputs" or not makes_room  # that one's action fits the spec


def _device(settings: Settings) -> str | None:
    """Return the device that Pendulum must be given, to be where our env is among GPUs."""
    moved_to = settings.env_device or settings.device
    if settings.subject == "collector" and moved_to in GPUS:
        return str(moved_to)  # since its generator of random numbers would not move with it
    names_a_gpu = any(getattr(settings, name) in (*GPUS, "each") for name in _DEVICES)
    device: str | None = settings.own_device or ("cpu" if names_a_gpu else None)
    return device


def _needs_episodes(program: Program) -> bool:
    """Whether Pendulum's episodes must be made to end, where nothing else cuts them."""
    settings = program.settings
    reads_them = "delivered" in program.form.records
    is_needed = settings.trajs_per_batch or settings.split_trajs or reads_them
    is_cut = settings.max_frames_per_traj or settings.subject == "evaluator"
    return bool(is_needed) and not is_cut

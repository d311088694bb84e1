"""What a program's processes may hold, whatever its subject: contexts, streams and memory."""

from rlmatrix_harness.stress.options import GPU, GPUS, Settings, has_processes, is_multi
from rlmatrix_harness.stress.program import Checks, Program

# In fewer, garbage that is soon collected, or an allocator's own growth, is as large as a leak.
_ROUNDS_TO_JUDGE_FILES = 40
_ROUNDS_TO_JUDGE_THE_HOST = 200


def checks_for(program: Program) -> Checks:
    """Return the checks of the CUDA stream, of contexts, and of processes that outlive it."""
    settings = program.settings
    checks: Checks = {}
    allowed = _cards_by_depth(settings)
    if not program.has_fatal_fault:
        checks["stray_context"] = {"allowed": allowed}
    # Asking for the stream of the second card alone would take a context on the first.
    main_uses_first_card = 0 in allowed[0]
    is_collector = settings.subject == "collector"
    takes_batches = program.model.has_called("next", "iterate", "train")
    if is_collector and takes_batches and main_uses_first_card and not program.ages:
        checks["wrong_stream"] = {}
    if has_processes(settings) and not program.is_left_open:
        checks["surviving_processes"] = {}
    return checks


def checks_for_aging(program: Program) -> Checks:
    """Return the checks of growth that the program has enough rounds for."""
    rounds = program.model.rounds
    checks: Checks = {"gpu_memory_grows": {"rounds": rounds}}
    if rounds >= _ROUNDS_TO_JUDGE_FILES:
        checks["descriptors_grow"] = {"rounds": rounds}
    # A buffer takes the host's memory as it fills.
    if rounds >= _ROUNDS_TO_JUDGE_THE_HOST and not program.settings.replay_buffer:
        checks["host_memory_grows"] = {"rounds": rounds}
    return checks


def _cards_among(devices: list[str | None]) -> list[int]:
    named = {GPU if device == "each" else device for device in devices}
    return [index for index, card in enumerate(GPUS) if card in named]


def _cards_by_depth(settings: Settings) -> list[list[int]]:
    """Return the cards that the settings name for the main process, its workers, and theirs."""
    env_devices = [
        settings.own_device,
        settings.batch_device,
        settings.env_device or settings.device,
    ]
    policy_device = settings.policy_device or settings.device or settings.learner_device
    storing_device = settings.storing_device or settings.device
    collector_devices = [*env_devices, policy_device, storing_device, settings.storage]
    main_devices = [*collector_devices, settings.learner_device]
    if settings.parent_cuda:
        main_devices.append(GPU)

    evaluates_in_a_process = settings.subject == "evaluator" and settings.processes
    if is_multi(settings) or evaluates_in_a_process or settings.exchange == "slots":
        devices_by_depth = [main_devices, collector_devices, env_devices]
    elif has_processes(settings):
        devices_by_depth = [main_devices, env_devices]
    else:
        devices_by_depth = [main_devices]
    return [_cards_among(devices) for devices in devices_by_depth]

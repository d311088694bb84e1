"""What a program's processes may hold, whatever its subject: contexts, streams and memory."""

from rlmatrix_harness.stress.options import GPU, GPUS, Settings, has_processes, is_multi
from rlmatrix_harness.stress.program import Checks, Program

# In fewer, garbage that is soon collected, or an allocator's own growth, is as large as a leak.
_ROUNDS_TO_JUDGE_FILES, _ROUNDS_TO_JUDGE_THE_HOST = 40, 200


def checks(program: Program) -> Checks:
    """Return the checks of the CUDA stream, of contexts, and of processes that outlive it."""
    case, found = program.case, Checks()
    allowed = _cards_by_depth(case)
    if not program.has_fatal_fault:
        found["stray_context"] = {"allowed": allowed}
    # Asking for the stream of the second card alone would take a context on the first.
    takes_batches = program.model.has_called("next", "iterate", "train")
    if case.subject == "collector" and takes_batches and 0 in allowed[0] and not program.ages:
        found["wrong_stream"] = {}
    if has_processes(case) and not program.is_left_open:
        found["surviving_processes"] = {}
    return found


def checks_of_aging(program: Program) -> Checks:
    rounds = program.model.rounds
    found: Checks = {"gpu_memory_grows": {"rounds": rounds}}
    if rounds >= _ROUNDS_TO_JUDGE_FILES:
        found["descriptors_grow"] = {"rounds": rounds}
    # A buffer takes the host's memory as it fills.
    if rounds >= _ROUNDS_TO_JUDGE_THE_HOST and not program.case.replay_buffer:
        found["host_memory_grows"] = {"rounds": rounds}
    return found


def _cards(*devices: str | None) -> list[int]:
    named = {GPU if device == "each" else device for device in devices}
    return [index for index, card in enumerate(GPUS) if card in named]


def _cards_by_depth(case: Settings) -> list[list[int]]:
    """Return the cards that the settings name for the main process, its workers, and theirs."""
    of_env = (case.own_device, case.env_device or case.device)
    of_policy = case.policy_device or case.device or case.learner_device
    of_collector = (*of_env, of_policy, case.storing_device or case.device, case.storage)
    main = _cards(*of_collector, case.learner_device, GPU if case.parent_cuda else None)
    has_collecting_workers = is_multi(case) or (case.subject == "evaluator" and case.processes)
    if has_collecting_workers or case.exchange == "slots":
        return [main, _cards(*of_collector), _cards(*of_env)]
    return [main, _cards(*of_env)] if has_processes(case) else [main]

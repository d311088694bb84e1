"""The source of the envs, the policies and the buffers that all subjects use, and their checks."""

from collections.abc import Callable
from typing import Any

from rlmatrix_harness.stress.options import GPUS, POOLS, Settings
from rlmatrix_harness.stress.program import Checks, Model, Program, call, literal

_TRAITS = {
    ("observation", "nested"): "NestedEnv",
    ("observation", "agents"): "AgentsEnv",
    ("observation", "large"): "LargeEnv",
    ("observation", "text"): "TextEnv",
    ("observation", "own_text"): "TextEnv",
    ("done", "done"): "DoneEnv",
    ("done", "terminated"): "TerminatedEnv",
    ("done", "truncated"): "TruncatedEnv",
    ("done", "nested"): "NestedDoneEnv",
    **{("own_device", card): "GpuEnv" for card in GPUS},
    ("fault", "raise"): "FaultyEnv",
    ("fault", "exit"): "FaultyEnv",
    ("fault", "kill"): "FaultyEnv",
    ("fault", "slow"): "PausingEnv",
}
_EXTRA_KEYS = {
    "nested": ("outer", "inner", "extra"),
    "agents": ("agents", "extra"),
    "large": "extra",
}
_STOCK_ENV = "PendulumEnv"


def suits_a_stock_env(case: Settings) -> bool:
    """Whether the case asks nothing of its env that only ours has."""
    has_traits = any(getattr(case, name) == value for name, value in _TRAITS)
    needs_episodes = case.trajs_per_batch or case.long_episodes
    return not (has_traits or needs_episodes or case.create_env_kwargs or case.policy != "module")


def _env_class(program: Program, lag: dict[str, Any]) -> str:
    """Define the class that has the case's traits, and return its name."""
    case, form = program.case, program.form
    if case.users_env:
        return "UsersEnv"
    if not form.has_own_env:
        return _STOCK_ENV
    traits = [trait for (name, value), trait in _TRAITS.items() if getattr(case, name) == value]
    attributes: dict[str, Any] = {}
    if form.has_echo:
        traits.append("EchoEnv")
    if lag and form.has_lag:
        traits.append("SlowEnv")
        attributes |= lag
    if case.long_episodes:
        attributes["shortest"] = 15
    if case.observation == "own_text":
        attributes["has_own_example"] = True
    if case.own_device not in (None, GPUS[0]):
        attributes["card"] = case.own_device
    if case.fault in ("exit", "kill"):
        attributes["fault"] = case.fault
    if case.fault_step != 1:
        attributes["when"] = case.fault_step
    if not attributes and len(traits) < 2:
        return traits[0] if traits else "Env"
    body = [f"    {name} = {literal(value)}" for name, value in attributes.items()]
    heading = f"class MyEnv({', '.join(traits or ['Env'])}):"
    program.definitions.append("\n".join([heading, *(body or ["    pass"])]))
    return "MyEnv"


def _define(program: Program, name: str, *lines: str) -> str:
    body = [f"    {line}" for line in lines]
    parameter = "name" if program.form.has_own_env else ""
    program.definitions.append("\n".join([f"def {name}({parameter}):", *body]))
    return name


def made(program: Program, maker: str, name: object) -> str:
    """Return the source that makes the env of this name."""
    return f"{maker}({name if program.form.has_own_env else ''})"


def unmade(program: Program, maker: str, name: object) -> str:
    """Return the source of a function that would make it."""
    return f"partial({maker}, {name})" if program.form.has_own_env else maker


def single_env(program: Program, lag: dict[str, Any]) -> str:
    """Define what makes one env from its name, and return that function's name."""
    case, maker = program.case, _env_class(program, lag)
    lines = []
    if case.set_truncated:
        lines.append("env.add_truncated_keys()")
    if case.transform:
        lines.append("env = TransformedEnv(env, Compose(InitTracker(), RewardSum()))")
    if case.policy == "recurrent":
        lines.append("env = TransformedEnv(env, TensorDictPrimer(memory=Unbounded(1)))")
    if lines:
        first = f"env = {made(program, maker, 'name')}"
        maker = _define(program, "make_env", first, *lines, "return env")
    if case.env_batch_size:
        one = call("SerialEnv", "1", unmade(program, maker, "name"))
        maker = _define(program, "make_batch_of_one", f"return {one}")
    return maker


def whole_env(program: Program, lag: dict[str, Any]) -> str:
    """As `single_env`, with two of them in a batched env or a pool if the case asks for that."""
    case, maker = program.case, single_env(program, lag)
    if case.env == "plain":
        return maker
    makers = f"[{unmade(program, maker, 'name')}, {unmade(program, maker, 'name + 1')}]"
    if case.env in POOLS:
        backend = "threading" if case.env == "thread_pool" else "multiprocessing"
        batch = call(
            "AsyncEnvPool", "makers", backend=literal(backend), **exchange(case, "exchange")
        )
    else:
        keywords = {"use_buffers": "False"} if case.env_buffers is False else {}
        if case.env == "parallel" and case.start_method != "spawn":
            keywords["mp_start_method"] = literal(case.start_method)
        batch = call(f"{case.env.title()}Env", "2", "makers", **keywords)
    return _define(program, "make_batch", f"makers = {makers}", f"return {batch}")


def exchange(case: Settings, keyword: str) -> dict[str, str]:
    """Return the arguments that say how a pool's processes exchange data."""
    arguments: dict[str | None, dict[str, str]] = {
        "queue": {keyword: '"queue"'},
        "auto": {keyword: '"auto"'},
        "grouped": {"envs_per_worker": "2"},
        "slots": {"transport": '"auto"'},
    }
    return arguments.get(case.exchange, {})


def policy_maker(program: Program) -> str:
    """Return the name of the function that makes the case's policy from a version."""
    case = program.case
    if not program.form.has_own_env:
        return "make_tiny_policy"
    return "make_policy" if case.policy == "module" else f"make_{case.policy}_policy"


def learners_policy(program: Program, version: object = "") -> str:
    """Return the source of a new policy in the main process."""
    policy, device = f"{policy_maker(program)}({version})", program.case.learner_device
    return f'{policy}.to("{device}")' if device else policy


def weights(program: Program, version: int) -> str:
    return f"TensorDict.from_module({learners_policy(program, version)}).data"


def training(program: Program, version: object) -> str:
    """Return the line that changes the policy in place, as an optimiser does."""
    parameter = "version" if program.form.has_own_env else "weight"
    return f"policy.module.{parameter}.data.fill_({version})"


def make_buffer(program: Program) -> None:
    case = program.case
    keywords = {"ndim": "2"} if case.storage == "2d" else {}
    if case.storage in ("cpu", "cuda:0"):
        keywords["device"] = literal(case.storage)
    arguments = {
        "storage": call(
            "LazyTensorStorage", "1500" if "start" in program.calls else "400", **keywords
        )
    }
    if case.storage == "transform":  # one that works along time, as the frames are written
        arguments["transform"] = "MultiStepTransform(1, gamma=1.0)"
    program.add(f"buffer = {call('ReplayBuffer', **arguments)}")


def take_next(program: Program) -> None:
    """Ask a collector for one batch, which goes to its buffer if it has one."""
    if program.case.replay_buffer:
        program.add("collector.next()")
        program.model.deliver()
    else:
        program.take_batch("collector.next()")


def finish(program: Program, shutdown: Callable[[Program], None]) -> None:
    """End with a shutdown, unless the case leaves that to the interpreter's exit."""
    if program.is_left_open:
        program.note_contexts()
    else:
        shutdown(program)


def is_open(_case: Settings, model: Model) -> bool:
    return not model.is_closed


def may_run_free(case: Settings) -> bool:
    """Whether it has a buffer to fill, with frames that will not fill /dev/shm meanwhile."""
    return bool(case.replay_buffer) and case.observation != "large"


def postproc(case: Settings) -> dict[str, str]:
    if not case.postproc:
        return {}
    return {"postproc": "add_one" if case.postproc == "function" else "AddOne()"}


def checks_of_any_frame(case: Settings, *, explores: bool) -> Checks:
    """Return the checks that need nothing but the frame itself."""
    checks: Checks = {} if case.compact_obs else {"broken_transition": {}}
    checks["wrong_exploration"] = {} if explores else {"explores": False}
    checks["wrong_postproc"] = {"reward": 2} if case.postproc else {}
    if case.observation in _EXTRA_KEYS:
        checks["wrong_observation"] = {"key": _EXTRA_KEYS[case.observation]}
    if case.observation in ("text", "own_text"):
        checks["wrong_text"] = {}
    if case.transform:
        checks["wrong_transform"] = {}
    if case.policy == "outputs":
        checks["wrong_policy_output"] = {}
    if case.policy == "recurrent":
        checks["wrong_recurrent_state"] = {}
    if case.keep_batches:
        checks["changed_after_delivery"] = {}
    return checks


def episode_ends(case: Settings) -> dict[str, Any]:
    """Return what `wrong_done_flags` must know of how the case's episodes end."""
    expected: dict[str, Any] = {"terminates": False} if case.done == "truncated" else {}
    if case.max_frames_per_traj:
        expected["longest"] = case.max_frames_per_traj
    if case.set_truncated:
        expected["cuts"] = True
    return expected

"""The source of the envs, the policies and the buffers that all subjects use, and their checks.

A "maker" is the name of a class or function in the program that makes an env. For one of our envs
it takes a number, the env's name, which every observation then carries.
"""

from typing import Any

from rlmatrix_harness.stress.options import GPU, POOLS, SECOND_GPU, Settings
from rlmatrix_harness.stress.program import Checks, Model, Program, Writer, call, literal
from rlmatrix_harness.stress.subjects import pendulum

Lag = dict[str, Any]  # the attributes of a SlowEnv, or nothing if no env is to be slow

# By an option and its value, the class in fixtures/envs.py that gives an env that trait.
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
    ("own_device", GPU): "GpuEnv",
    ("own_device", SECOND_GPU): "GpuEnv",
    ("fault", "raise"): "FaultyEnv",
    ("fault", "exit"): "FaultyEnv",
    ("fault", "kill"): "FaultyEnv",
    ("fault", "slow"): "PausingEnv",
    ("fault_step", "start"): "UnstartableEnv",
}
_EXTRA_KEYS = {
    "nested": ("outer", "inner", "extra"),
    "agents": ("agents", "extra"),
    "large": "extra",
}
_TRANSFORMS = "Compose(InitTracker(), RewardSum())"
# By the value of `env_sharing`, the arguments of a batched env.
_SHARING = {
    "individual": {"share_individual_td": "True"},
    "memmap": {"shared_memory": "False", "memmap": "True"},
    "from_workers": {"metadata_from_workers": "True"},
}


# Envs.


def suits_a_stock_env(settings: Settings) -> bool:
    """Whether the case's env could be made without a name, and without attributes of ours."""
    attributes = _env_attributes(settings).keys() - {"card"}
    return not (attributes or settings.create_env_kwargs)


def _traits_of(settings: Settings) -> list[str]:
    return [trait for (name, value), trait in _TRAITS.items() if getattr(settings, name) == value]


def _env_attributes(settings: Settings) -> dict[str, Any]:
    """Return the attributes in which the case's env differs from the classes of its traits."""
    attributes: dict[str, Any] = {}
    if settings.long_episodes:
        attributes["shortest"] = 15
    if settings.observation == "own_text":
        attributes["has_own_example"] = True
    if settings.own_device not in (None, GPU):
        attributes["card"] = settings.own_device
    if settings.fault in ("exit", "kill"):
        attributes["fault"] = settings.fault
    if settings.fault_step != 1:
        attributes["when"] = settings.fault_step
    return attributes


def _define_env_class(program: Program, lag: Lag) -> str:
    """Return the name of a class that has the case's traits, and define it if no fixture does."""
    settings = program.settings
    form = program.form
    if settings.users_env:
        return "UsersEnv"
    traits = _traits_of(settings)
    attributes = _env_attributes(settings)
    if form.is_stock:  # whose device is an argument
        traits = [trait for trait in traits if trait != "GpuEnv"] or [pendulum.CLASS]
        attributes = {}
    if form.has_echo:
        traits.append("EchoEnv")
    if lag and form.has_lag:
        traits.append("SlowEnv")
        attributes = lag | attributes
    bases = traits or ["Env"]
    if len(bases) == 1 and not attributes:
        return bases[0]
    body = [f"{name} = {literal(value)}" for name, value in attributes.items()]
    program.define(f"class MyEnv({', '.join(bases)}):", body or ["pass"])
    return "MyEnv"


def _define_maker(program: Program, maker: str, body: list[str]) -> str:
    parameter = "" if program.form.is_stock else "name"
    program.define(f"def {maker}({parameter}):", body)
    return maker


def new_env(program: Program, maker: str, name: object) -> str:
    """Return the source that makes the env of this name."""
    return f"{maker}()" if program.form.is_stock else f"{maker}({name})"


def env_factory(program: Program, maker: str, name: object) -> str:
    """Return the source of a function without parameters that makes the env of this name."""
    return maker if program.form.is_stock else f"partial({maker}, {name})"


def define_single_env(program: Program, lag: Lag) -> str:
    """Define one env with its transforms, and return its maker."""
    settings = program.settings
    maker = _define_env_class(program, lag)
    plain_env = new_env(program, maker, "name")
    env = pendulum.new_env(program, maker) if program.form.is_stock else plain_env
    changes = []
    if settings.set_truncated:
        changes.append("env.add_truncated_keys()")
    if settings.transform is True:
        changes.append(f"env = TransformedEnv(env, {_TRANSFORMS})")
    if settings.policy == "recurrent":
        changes.append("env = TransformedEnv(env, TensorDictPrimer(memory=Unbounded(1)))")
    if changes:
        maker = _define_maker(program, "make_env", [f"env = {env}", *changes, "return env"])
    elif env != plain_env:
        maker = _define_maker(program, "make_env", [f"return {env}"])
    if settings.env_batch_size:
        batch_of_one = call("SerialEnv", "1", env_factory(program, maker, "name"))
        maker = _define_maker(program, "make_batch_of_one", [f"return {batch_of_one}"])
    return maker


def define_whole_env(program: Program, lag: Lag) -> str:
    """Define the case's env, which may be a batched env or a pool of two, and return its maker."""
    settings = program.settings
    maker = define_single_env(program, lag)
    if settings.env == "plain":
        return maker
    body = []
    if settings.one_maker:
        envs = _lambda_for(program, maker) if settings.one_maker == "lambda" else maker
    elif program.form.is_stock:
        envs = f"[{maker}] * 2"
    else:
        first = env_factory(program, maker, "name")
        second = env_factory(program, maker, "name + 1")
        body.append(f"makers = [{first}, {second}]")
        envs = "makers"
    batch = _pool_of(settings, envs) if settings.env in POOLS else _batched_env_of(program, envs)
    if settings.transform == "outer":
        body += [f"env = {batch}", f"return TransformedEnv(env, {_TRANSFORMS})"]
    else:
        body.append(f"return {batch}")
    return _define_maker(program, "make_batch", body)


def _lambda_for(program: Program, maker: str) -> str:
    """Return the source of a lambda that needs an env's name, and calls the maker."""
    if program.form.is_stock:
        return f"lambda name: {maker}()"
    return f"lambda **kwargs: {maker}(**kwargs)"


def _pool_of(settings: Settings, envs: str) -> str:
    backend = "threading" if settings.env == "thread_pool" else "multiprocessing"
    keywords = exchange_arguments(settings, "exchange")
    return call("AsyncEnvPool", envs, backend=literal(backend), **keywords)


def _batched_env_of(program: Program, envs: str) -> str:
    """Return the source of a SerialEnv or a ParallelEnv, given that of its maker or makers."""
    settings = program.settings
    keywords = {}
    if settings.one_maker and not program.form.is_stock:
        keywords["create_env_kwargs"] = '[{"name": name}, {"name": name + 1}]'
    elif settings.one_maker == "lambda":
        keywords["create_env_kwargs"] = '[{"name": 0}, {"name": 1}]'
    if settings.env_buffers is False:
        keywords["use_buffers"] = "False"
    if settings.env == "parallel" and settings.start_method != "spawn":
        keywords["mp_start_method"] = literal(settings.start_method)
    if settings.batch_device:
        keywords["device"] = literal(settings.batch_device)
    keywords |= _SHARING.get(settings.env_sharing, {})
    return call(f"{settings.env.title()}Env", "2", envs, **keywords)


def exchange_arguments(settings: Settings, keyword: str) -> dict[str, str]:
    """Return the arguments that say how a pool's processes exchange data."""
    arguments: dict[str | None, dict[str, str]] = {
        "queue": {keyword: '"queue"'},
        "auto": {keyword: '"auto"'},
        "grouped": {"envs_per_worker": "2"},
        "slots": {"transport": '"auto"'},
        "pinned": {"worker_affinity": "[sorted(os.sched_getaffinity(0))] * 2"},
    }
    return arguments.get(settings.exchange, {})


# Policies.


def policy_maker(program: Program) -> str:
    """Return the name of the function that makes the case's policy from a version."""
    kind = program.settings.policy
    return "make_policy" if kind == "module" else f"make_{kind}_policy"


def learners_policy(program: Program, version: object = "") -> str:
    """Return the source of a new policy in the main process."""
    policy = f"{policy_maker(program)}({version})"
    device = program.settings.learner_device
    return f'{policy}.to("{device}")' if device else policy


def first_policy(program: Program) -> str:
    """Return the same for the policy that a collector is given. A stock one needs no function."""
    policy = learners_policy(program)
    sends_others = any("send" in name for name in program.calls)
    if program.form.is_stock and not sends_others:
        return policy.replace("make_policy()", pendulum.POLICY)
    return policy


def weights(program: Program, version: int) -> str:
    """Return the source of the weights of a new policy in the main process."""
    return f"TensorDict.from_module({learners_policy(program, version)}).data"


def training_line(program: Program, version: object) -> str:
    """Return the line that changes the policy in place, as an optimiser does."""
    parameter = "weight" if program.form.is_stock else "version"
    return f"policy.module.{parameter}.data.fill_({version})"


# Collectors and their buffers.


def add_buffer(program: Program) -> None:
    """Add the line that makes the variable `buffer`."""
    storage = program.settings.storage
    keywords = {}
    if storage == "2d":
        keywords["ndim"] = "2"
    if storage in ("cpu", GPU):
        keywords["device"] = literal(storage)
    size = "1500" if "start" in program.calls else "400"
    arguments = {"storage": call("LazyTensorStorage", size, **keywords)}
    if storage == "transform":  # one that works along time, as the frames are written
        arguments["transform"] = "MultiStepTransform(1, gamma=1.0)"
    program.add(f"buffer = {call('ReplayBuffer', **arguments)}")


def take_next(program: Program) -> None:
    """Ask a collector for one batch, which goes to its buffer if it has one."""
    if program.settings.replay_buffer:
        program.add("collector.next()")
        program.model.deliver()
    else:
        program.take_batch("collector.next()")


def finish(program: Program, shutdown: Writer) -> None:
    """End with a shutdown, unless the case leaves that to the interpreter's exit."""
    if program.is_left_open:
        program.record_processes()
    else:
        shutdown(program)


def is_open(_settings: Settings, model: Model) -> bool:
    return not model.is_closed


def may_run_free(settings: Settings) -> bool:
    """Whether it has a buffer to fill, with frames that will not fill /dev/shm meanwhile."""
    return bool(settings.replay_buffer) and settings.observation != "large"


def postproc_arguments(settings: Settings) -> dict[str, str]:
    if not settings.postproc:
        return {}
    return {"postproc": "add_one" if settings.postproc == "function" else "AddOne()"}


# Checks.


def checks_of_any_frame(settings: Settings, *, explores: bool) -> Checks:
    """Return the checks that need nothing but the frame itself."""
    checks: Checks = {}
    if not settings.compact_obs:
        checks["broken_transition"] = {}
    checks["wrong_exploration"] = {} if explores else {"explores": False}
    checks["wrong_postproc"] = {"reward": 2} if settings.postproc else {}
    if settings.observation in _EXTRA_KEYS:
        checks["wrong_observation"] = {"key": _EXTRA_KEYS[settings.observation]}
    if settings.observation in ("text", "own_text"):
        checks["wrong_text"] = {}
    if settings.transform:
        checks["wrong_transform"] = {}
    if settings.policy == "outputs":
        checks["wrong_policy_output"] = {}
    if settings.policy == "recurrent":
        checks["wrong_recurrent_state"] = {}
    if settings.keep_batches:
        checks["changed_after_delivery"] = {}
    return checks


def episode_ends(settings: Settings) -> dict[str, Any]:
    """Return what `wrong_done_flags` must know of how the case's episodes end."""
    expected: dict[str, Any] = {}
    if settings.done == "truncated":
        expected["terminates"] = False
    if settings.max_frames_per_traj:
        expected["longest"] = settings.max_frames_per_traj
    if settings.set_truncated:
        expected["cuts"] = True
    return expected

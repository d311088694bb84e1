"""Evaluator: whole episodes with given weights, in a thread or in a process."""

from rlmatrix_harness.stress.options import Settings
from rlmatrix_harness.stress.program import INDENT, Checks, Model, Program, Subject, call, literal
from rlmatrix_harness.stress.subjects import parts


def _has_factory(settings: Settings) -> bool:
    return bool(settings.policy_factory or settings.processes)


def _begin(program: Program) -> None:
    settings = program.settings
    maker = parts.define_whole_env(program, lag={})
    arguments = {"num_trajectories": "2", "max_steps": literal(settings.max_frames_per_traj or 20)}
    if _has_factory(settings):
        program.define("def policy_for(env=None):", [f"return {parts.policy_maker(program)}()"])
        positional = [parts.env_factory(program, maker, 0)]
        arguments["policy_factory"] = "policy_for"
    else:
        program.add(f"policy = {parts.policy_maker(program)}()")
        program.record("parameters", "[list(policy.state_dict())]")
        positional = [parts.new_env(program, maker, 0), "policy"]
    if settings.processes:
        arguments["backend"] = '"process"'
    if settings.device:
        arguments["device"] = literal(settings.device)
    if settings.per_env:
        arguments["episode_sampling"] = '"per_env"'
    if "queue" in program.calls:
        arguments["busy_policy"] = '"queue"'
    if program.reads_batches:
        program.add("seen = []")
        arguments["metrics_fn"] = "lambda batch: seen.append(batch.clone()) or {}"
    program.add(f"evaluator = {call('Evaluator', *positional, **arguments)}")


def _end(program: Program) -> None:
    parts.finish(program, shutdown)
    if not _has_factory(program.settings):
        program.record("parameters", "[list(policy.state_dict())]")
    if program.reads_batches:
        program.add("for number, batch in enumerate(seen):")
        program.record_batch("number", INDENT)


def _checks_for(program: Program) -> Checks:
    settings = program.settings
    model = program.model
    if not model.batches:
        return {"wrong_metrics": {}} if model.has_called("episodes") else {}
    checks = parts.checks_of_any_frame(settings, explores=False)
    checks |= {"wrong_metrics": {}, "wrong_random_frames": {}}
    checks["stale_weights"] = {"versions": model.versions}
    if not settings.per_env:  # which repeats the last frame of an env that ends early
        checks |= {"incomplete_trajectory": {}, "wrong_done_flags": parts.episode_ends(settings)}
    if not _has_factory(settings) and settings.policy != "function":
        checks["lost_parameters"] = {}
    return checks


SUBJECT = Subject(
    begin=_begin, end=_end, checks=_checks_for, usual_calls=("evaluate",), variable="evaluator"
)


def _has_weights(settings: Settings, model: Model) -> bool:
    return not model.is_closed and settings.policy != "function"


def _may_list_episodes(settings: Settings, model: Model) -> bool:
    return not model.is_closed and not settings.processes


def _take_result(program: Program, expression: str) -> None:
    """Add a call that delivers the result of one evaluation."""
    is_recorded = "results" in program.form.records
    program.add(f"results += [{expression}]" if is_recorded else expression)
    program.model.deliver()


@SUBJECT.op(weight=2, when=parts.is_open)
def evaluate(program: Program) -> None:
    _take_result(program, "evaluator.evaluate()")


@SUBJECT.op(weight=2, when=_has_weights)
def evaluate_weights(program: Program) -> None:
    version = program.model.update()
    program.add(f"weights = {parts.weights(program, version)}")
    _take_result(program, "evaluator.evaluate(weights)")


@SUBJECT.op(weight=1, when=_has_weights)
def evaluate_module(program: Program) -> None:
    version = program.model.update()
    _take_result(program, f"evaluator.evaluate({parts.policy_maker(program)}({version}))")


@SUBJECT.op(weight=1.5, when=_may_list_episodes)
def episodes(program: Program) -> None:
    """Evaluate with a seed, for the figures of each episode. That delivers no frames."""
    program.add("episodes = evaluator.evaluate_episodes(seed=7)")
    program.add('paired_comparison(episodes["episode_reward"], episodes["episode_length"])')
    program.record("results", "metrics_of(episodes)")


@SUBJECT.op(weight=2, when=_has_weights)
def trigger(program: Program) -> None:
    """Evaluate another policy in the background, and wait for the result."""
    version = program.model.update()
    program.add(f"evaluator.trigger_eval({parts.policy_maker(program)}({version}))")
    _take_result(program, "evaluator.wait()")


@SUBJECT.op(weight=0.7, when=parts.is_open)
def queue(program: Program) -> None:
    """Ask for a second evaluation while the first runs."""
    program.add("evaluator.trigger_eval()", "evaluator.trigger_eval()")
    _take_result(program, "evaluator.wait()")
    _take_result(program, "evaluator.wait()")


@SUBJECT.op(weight=0.7, when=parts.is_open)
def reload(program: Program) -> None:
    program.add("evaluator.load_state_dict(evaluator.state_dict())")


@SUBJECT.op(weight=0.4, when=parts.is_open)
def cancel(program: Program) -> None:
    """Shut it down while an evaluation runs."""
    program.add("evaluator.trigger_eval()")
    program.model.deliver()
    shutdown(program)


@SUBJECT.op(weight=0.3, when=parts.is_open)
def shutdown(program: Program) -> None:
    program.close("evaluator.shutdown()")


SUBJECT.add_aging_op("evaluate", calls=["evaluate"], rounds=40, weight=1)
SUBJECT.add_aging_op("weights", calls=["evaluate_weights"], rounds=40, weight=2)

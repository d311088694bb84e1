"""Evaluator: whole episodes with given weights, in a thread or in a process."""

from rlmatrix_harness.stress.options import Settings
from rlmatrix_harness.stress.program import Checks, Model, Program, Subject, call, literal
from rlmatrix_harness.stress.subjects import parts


def _has_factory(case: Settings) -> bool:
    return bool(case.policy_factory or case.processes)


def _begin(program: Program) -> None:
    case, maker = program.case, parts.whole_env(program, {})
    arguments = {"num_trajectories": "2", "max_steps": literal(case.max_frames_per_traj or 20)}
    if _has_factory(case):
        factory = f"def policy_for(env=None):\n    return {parts.policy_maker(program)}()"
        program.definitions.append(factory)
        given, arguments["policy_factory"] = [parts.unmade(program, maker, 0)], "policy_for"
    else:
        program.add(f"policy = {parts.policy_maker(program)}()")
        program.record("parameters", "[list(policy.state_dict())]")
        given = [parts.made(program, maker, 0), "policy"]
    if case.processes:
        arguments["backend"] = '"process"'
    if case.device:
        arguments["device"] = literal(case.device)
    if case.per_env:
        arguments["episode_sampling"] = '"per_env"'
    if "queue" in program.calls:
        arguments["busy_policy"] = '"queue"'
    if program.reads_batches:
        program.add("seen = []")
        arguments["metrics_fn"] = "lambda batch: seen.append(batch.clone()) or {}"
    program.add(f"evaluator = {call('Evaluator', *given, **arguments)}")


def _end(program: Program) -> None:
    parts.finish(program, shutdown)
    if not _has_factory(program.case):
        program.record("parameters", "[list(policy.state_dict())]")
    if program.reads_batches:
        program.add("for number, batch in enumerate(seen):")
        program.record_batch("number", "    ")


def _checks(program: Program) -> Checks:
    case, model = program.case, program.model
    if not model.batches:
        return {}
    checks = parts.checks_of_any_frame(case, explores=False)
    checks |= {"wrong_metrics": {}, "wrong_random_frames": {}}
    checks["stale_weights"] = {"versions": model.versions}
    if not case.per_env:  # which repeats the last frame of an env that ends early
        checks |= {"incomplete_trajectory": {}, "wrong_done_flags": parts.episode_ends(case)}
    if not _has_factory(case) and case.policy != "function":
        checks["lost_parameters"] = {}
    return checks


SUBJECT = Subject(_begin, _end, _checks, usual_calls=("evaluate",), variable="evaluator")


def _has_weights(case: Settings, model: Model) -> bool:
    return not model.is_closed and case.policy != "function"


def _take_result(program: Program, expression: str) -> None:
    wanted = "results" in program.form.records
    program.add(f"results += [{expression}]" if wanted else expression)
    program.model.deliver()


@SUBJECT.op(2, parts.is_open)
def evaluate(program: Program) -> None:
    _take_result(program, "evaluator.evaluate()")


@SUBJECT.op(2, _has_weights)
def evaluate_weights(program: Program) -> None:
    program.add(f"weights = {parts.weights(program, program.model.update())}")
    _take_result(program, "evaluator.evaluate(weights)")


@SUBJECT.op(1, _has_weights)
def evaluate_module(program: Program) -> None:
    trained = f"{parts.policy_maker(program)}({program.model.update()})"
    _take_result(program, f"evaluator.evaluate({trained})")


@SUBJECT.op(2, _has_weights)
def trigger(program: Program) -> None:
    program.add(f"evaluator.trigger_eval({parts.policy_maker(program)}({program.model.update()}))")
    _take_result(program, "evaluator.wait()")


@SUBJECT.op(0.7, parts.is_open)
def queue(program: Program) -> None:
    """Ask for a second evaluation while the first runs."""
    program.add("evaluator.trigger_eval()", "evaluator.trigger_eval()")
    _take_result(program, "evaluator.wait()")
    _take_result(program, "evaluator.wait()")


@SUBJECT.op(0.7, parts.is_open)
def reload(program: Program) -> None:
    program.add("evaluator.load_state_dict(evaluator.state_dict())")


@SUBJECT.op(0.4, parts.is_open)
def cancel(program: Program) -> None:
    """Shut it down while an evaluation runs."""
    program.add("evaluator.trigger_eval()")
    program.model.deliver()
    shutdown(program)


@SUBJECT.op(0.3, parts.is_open)
def shutdown(program: Program) -> None:
    program.close("evaluator.shutdown()")


SUBJECT.age("evaluate", "evaluate", rounds=40, weight=1)
SUBJECT.age("weights", "evaluate_weights", rounds=40, weight=2)

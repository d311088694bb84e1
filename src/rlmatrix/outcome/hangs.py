"""The verdict on a trial that had to be stopped."""

import re
from collections import Counter
from collections.abc import Iterator

from rlmatrix.model.evidence import Evidence, Process, Stop
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import signature
from rlmatrix.outcome.processes import stack_lines

_STATES_SHOWN = 8
_WAITS = {
    "queues._finalize_join": "at exit for its queue's feeder thread, whose data nobody reads",
    "threading._shutdown": "at exit for its threads",
}
_IN_AN_OPERATOR = re.compile(r"/simgpu/kernels\.py.* in simulate")
# A thread whose innermost frame runs an operator's CPU twin.
_IN_A_KERNEL = re.compile(
    r"recent call first\):\n(.*/torch/_ops\.py.*\n)?.*/simgpu/.* in call_twin"
)


def judge_stop(evidence: Evidence, stop: Stop) -> Verdict:
    """Return a hang, or `not-run` if the trial was only slow."""
    if stop.reports_progress and not stop.stalled:
        reason = "still working when its time ran out, so not a hang; raise `timeout`"
        return Verdict("not-run", lines=(reason,))
    # Without a stall, a great many small operators are as likely as a loop that never ends.
    computing = _IN_A_KERNEL if stop.stalled else _IN_AN_OPERATOR
    if any(computing.search(process.python_stack or "") for process in evidence.processes):
        reason = "needs a GPU: the simulated one was still computing when the time ran out"
        return Verdict("not-run", lines=(reason,))
    main = next(process for process in evidence.processes if process.role == "main")
    what = f"hang in {stop.phase}" if stop.phase else "hang"
    name = signature.compose(what, signature.place_in_dump(main.python_stack, crashed=False))
    lines = (*_describe_main(main, stop), *_describe_workers(evidence))
    return Verdict("hang", name, lines, stop.step)


def _describe_main(main: Process, stop: Stop) -> list[str]:
    """Return a line on how long the trial was waited for, and the main process's stacks."""
    if stop.reports_progress:
        waited = f"no progress for {stop.silent_for:.0f} s"
    else:
        waited = f"no end after {stop.at:.0f} s"
    state = "was busy in" if main.was_busy else "was in"
    frames = main.native_stacks[0] if main.native_stacks else []
    return [f"{waited}; {main.label} {state}", *stack_lines(main, frames, crashed=False)]


def _describe_workers(evidence: Evidence) -> Iterator[str]:
    """Yield a line for each group of workers that were in the same state."""
    workers = [process for process in evidence.processes if _is_a_worker(process)]
    # Those that have ended come first: they are the usual reason to wait for ever.
    workers.sort(key=lambda worker: worker.killed_for == "end")
    states = Counter((worker.role or "a child", _state_of(worker)) for worker in workers)
    for (role, state), count in list(states.items())[:_STATES_SHOWN]:
        yield f"{plural(count, 'worker')} ({role}) {state}"


def _is_a_worker(process: Process) -> bool:
    if process.role:
        return process.role not in ("main", "helper")
    # A child that multiprocessing did not make is one if it runs the program's own code.
    return bool(signature.place_in_dump(process.python_stack, crashed=False))


def _state_of(worker: Process) -> str:
    if worker.ended and worker.killed_for != "end":
        how = f"by {worker.signal}" if worker.signal else f"with status {worker.exit_code}"
        return f"had already ended {how}"
    state = "busy" if worker.was_busy else "waiting"
    if not worker.began_work:
        state = f"still starting, {state}"
    wait = signature.wait_in_dump(worker.python_stack)
    if wait:
        state += " " + _WAITS.get(wait, f"at {wait}")
    where = signature.place_in_dump(worker.python_stack, crashed=False)
    if where:
        state += f" in {where}"
    return state

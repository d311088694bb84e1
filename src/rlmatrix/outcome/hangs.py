"""The verdict on a trial that had to be stopped."""

import re
from collections import Counter
from collections.abc import Iterator

from rlmatrix.model.evidence import Evidence, Process, Stop
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import Verdict
from rlmatrix.outcome import signature
from rlmatrix.outcome.processes import stacks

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


def of_stop(evidence: Evidence, stop: Stop) -> Verdict:
    if stop.reports_progress and not stop.stalled:
        reason = "still working when its time ran out, so not a hang; raise `timeout`"
        return Verdict("not-run", lines=(reason,))
    # Without a stall, a great many small operators are as likely as a loop that never ends.
    computing = _IN_A_KERNEL if stop.stalled else _IN_AN_OPERATOR
    if any(computing.search(each.python_stack or "") for each in evidence.processes):
        reason = "needs a GPU: the simulated one was still computing when the time ran out"
        return Verdict("not-run", lines=(reason,))
    main = next(process for process in evidence.processes if process.role == "main")
    what = f"hang in {stop.phase}" if stop.phase else "hang"
    waited = (
        f"no progress for {stop.silent_for:.0f} s"
        if stop.reports_progress
        else f"no end after {stop.at:.0f} s"
    )
    lines = (
        f"{waited}; {main.label} was {'busy ' * main.was_busy}in",
        *stacks(main, next(iter(main.native_stacks), []), crashed=False),
        *_workers(evidence),
    )
    name = signature.compose(what, signature.place_in_dump(main.python_stack, crashed=False))
    return Verdict("hang", name, lines, stop.step)


def _workers(evidence: Evidence) -> Iterator[str]:
    workers = filter(_is_a_worker, evidence.processes)
    # Those that have ended come first: they are the usual reason to wait for ever.
    ordered = sorted(workers, key=lambda each: each.killed_for == "end")
    states = Counter((each.role or "a child", _state(each)) for each in ordered)
    for (role, state), count in [*states.items()][:_STATES_SHOWN]:
        yield f"{plural(count, 'worker')} ({role}) {state}"


def _is_a_worker(process: Process) -> bool:
    """A child that multiprocessing did not make is one if it runs the program's own code."""
    if process.role:
        return process.role not in ("main", "helper")
    return bool(signature.place_in_dump(process.python_stack, crashed=False))


def _state(worker: Process) -> str:
    if worker.ended and worker.killed_for != "end":
        how = f"by {worker.signal}" if worker.signal else f"with status {worker.exit_code}"
        return f"had already ended {how}"
    where = signature.place_in_dump(worker.python_stack, crashed=False)
    doing = "busy" if worker.was_busy else "waiting"
    state = doing if worker.began_work else f"still starting, {doing}"
    if wait := signature.wait_in_dump(worker.python_stack):
        state += f" {_WAITS.get(wait, f'at {wait}')}"
    return f"{state} in {where}" if where else state

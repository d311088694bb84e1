"""The lines that make a script end by itself, with an exit status that tells its verdict."""

from typing import NamedTuple

from rlmatrix_harness.stress.options import has_processes
from rlmatrix_harness.stress.program import Program, indented
from rlmatrix_harness.stress.subjects import SUBJECTS

_SECONDS_FOR_A_HANG = 120
_SECONDS_FOR_AN_EXIT = 60
# A queue pickles in a thread that only prints an exception, and the reader then waits for ever.
_IN_A_QUEUES_THREAD = (" in assert_spawning", " in dumps", " in reduce_tensor", " in _share_cuda_")
_NO_ALARM_RANG = 'assert signal.alarm(0), "it hung"'  # which a finalizer may have swallowed
_ABRUPT_AFTER_A_FAILURE = [
    "atexit.register(os._exit, 1)  # Python's own exit can wait for ever",
    "atexit.register(lambda: [p.kill() for p in multiprocessing.active_children()])",
]
_KILL_WORKERS = ["for worker in multiprocessing.active_children():", "    worker.kill()"]
_ABRUPT_EXIT = [
    "except BaseException:",
    *indented(["traceback.print_exc()", *_KILL_WORKERS, "os._exit(1)"]),
    "os._exit(0)  # Python's own exit can wait for ever for a collector",
]


class Parts(NamedTuple):
    """A script's lines, as `layout.assemble` takes them."""

    main: list[str] | None
    entry: list[str]


def around(program: Program, body: list[str], symptom: str) -> Parts:
    """Return a script's lines with what ends it, whether it fails or not.

    One with workers skips Python's exit, unless its case is about that. A stock script has a
    shorter way to, which a thread that never ends would defeat.
    """
    is_about_the_exit = bool(program.settings.ending)
    leaves_workers = has_processes(program.settings) and not is_about_the_exit
    last = [_NO_ALARM_RANG] if _needs_an_alarm(symptom) else []
    if program.form.is_stock and not is_about_the_exit:
        if symptom == "hang in shutdown":  # which its finalizer calls too
            body = [*body, f"del {SUBJECTS[program.settings.subject].variable}"]
        entry = [*body, *last]
        if leaves_workers:
            entry = [*_ABRUPT_AFTER_A_FAILURE, *entry, "os._exit(0)"]
        return Parts(main=None, entry=entry)
    entry = ["main()", *last]
    if leaves_workers:
        entry = ["try:", *indented(entry), *_ABRUPT_EXIT]
    return Parts(main=body, entry=entry)


def passing_if_it_raises(program: Program, lines: list[str]) -> list[str]:
    """Return the lines inside a handler, for a script whose bug is that a fault is not raised."""
    handler = ['print("raised, as it should:", error, flush=True)']
    if has_processes(program.settings) or not program.form.is_stock:
        handler += _KILL_WORKERS
    if not program.form.is_stock:  # a stock script has no check after this
        handler.append("return")
    return ["try:", *indented(lines), "except Exception as error:", *indented(handler)]


def showing_a_silent_failure(lines: list[str], symptom: str) -> list[str]:
    """Return the lines with what makes a hang, or a thread's exception, end the script."""
    if symptom.startswith("hang at exit"):  # where Python no longer handles signals
        return [*lines, f"faulthandler.dump_traceback_later({_SECONDS_FOR_AN_EXIT}, exit=True)"]
    if _needs_an_alarm(symptom):
        handler = "signal.signal(signal.SIGALRM, signal.default_int_handler)"
        return [handler, f"signal.alarm({_SECONDS_FOR_A_HANG})  # shows where it waits", *lines]
    if symptom.startswith("in a thread"):
        return ["threading.excepthook = fail", *lines]
    return lines


def _needs_an_alarm(symptom: str) -> bool:
    """Whether a script with this symptom waits for ever, before its exit."""
    if symptom.startswith("hang"):
        return not symptom.startswith("hang at exit")
    return symptom.endswith(_IN_A_QUEUES_THREAD)

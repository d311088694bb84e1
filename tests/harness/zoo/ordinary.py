"""Usage: ordinary.py NAME... What programs do on purpose, and the failures that look like it."""

import concurrent.futures
import contextlib
import ctypes
import faulthandler
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from _thread import start_new_thread

from rlmatrix_harness import events

CRASH = [sys.executable, "-c", "import ctypes; ctypes.string_at(0)"]
OOM = "CUDA out of memory. Tried to allocate 2.00 GiB"
NO_DRIVER = "Found no NVIDIA driver on your system."
STARTED = time.monotonic()


def fail(error):
    raise error


def raising(message):
    return [sys.executable, "-c", f"raise RuntimeError({message!r})"]


def start(target, *arguments, method="fork"):
    worker = multiprocessing.get_context(method).Process(target=target, args=arguments)
    worker.start()
    return worker


def stop(handler, number=signal.SIGTERM):
    def work():
        if handler:
            signal.signal(number, handler)
        ready.set()
        while True:  # Python handles a signal that comes just before a sleep only after it
            time.sleep(0.05)

    ready = multiprocessing.get_context("fork").Event()
    worker = start(work)
    ready.wait()
    os.kill(worker.pid, number)
    worker.join()


def wait_for_zombie(pid):
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


# Each of these is handled or meant.


def probe_crashes():
    assert subprocess.run(CRASH).returncode == -signal.SIGSEGV


def probe_raises():
    with contextlib.suppress(subprocess.CalledProcessError):
        subprocess.run(raising(OOM), check=True)


def probe_finds_no_driver():
    subprocess.call(raising(NO_DRIVER))


def probe_through_a_shell():
    assert os.system(f"{sys.executable} -c 'import absent'")


def probe_whose_worker_crashes():
    assert subprocess.call([sys.executable, __file__, "worker_crashes", "bare_exit"])


def pool_sends_an_exception_back():
    with multiprocessing.get_context("fork").Pool(1) as pool, contextlib.suppress(MemoryError):
        pool.apply(fail, (MemoryError(),))


def future_holds_an_exception():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(fail, RuntimeError(OOM)).exception()


def logs_an_exception():
    try:
        fail(RuntimeError(OOM))
    except RuntimeError:
        logging.exception("halving the batch")
        sys.excepthook(*sys.exc_info())


def catches_an_exit():
    with contextlib.suppress(SystemExit):
        sys.exit("usage: ...")


def keeps_the_exits_in_a_class():
    class Runner:
        leave, leave_at_once = sys.exit, os._exit

    start(Runner().leave, 0).join()
    start(Runner().leave_at_once, 0).join()
    start(sys.exit, 0, method="spawn").join()


def survives_a_signal():
    before = signal.signal(signal.SIGABRT, lambda *_: None)
    os.kill(os.getpid(), signal.SIGABRT)
    signal.signal(signal.SIGABRT, before)


def handles_many_signals():
    signal.signal(signal.SIGUSR1, lambda *_: None)
    for _ in range(20_000):
        signal.raise_signal(signal.SIGUSR1)


def outlasts_10_seconds():
    """Counted from the start, so that slow signals do not add to it."""
    time.sleep(max(0, STARTED + 11 - time.monotonic()))


def stops_with_any_signal():
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGQUIT, signal.SIGABRT, signal.SIGINT):
        stop(None, number)


def late_workers_thread_raises():
    def work():
        threading.Thread(target=fail, args=[KeyError("reward")]).start()

    for _ in range(310):
        subprocess.run(["true"], check=True)
    start(work).join()


def probes_many_times():
    for _ in range(35):
        if not (child := os.fork()):
            fail(ImportError("no such backend"))
        os.waitpid(child, 0)


def interrupts_many_workers():
    for _ in range(35):
        stop(None, signal.SIGINT)


def stopped_worker_exits_1():
    stop(lambda *_: sys.exit("told to stop"))


def sees_no_handler_of_ours():
    action = ctypes.create_string_buffer(256)
    for number in events.FAULTS:
        ctypes.CDLL(None).sigaction(number, None, action)
        assert not any(action.raw[:8]) and not faulthandler.is_enabled()


def stops_with_the_kill_command():
    worker = start(time.sleep, 600)
    os.system(f"kill -9 {worker.pid}")
    worker.join()


def ends_its_own_group():
    start(time.sleep, 600)
    os.killpg(0, signal.SIGKILL)


# Each of these fails.


def watchdog_thread_ends_it():
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
    time.sleep(600)


def watchdog_thread_ends_its_group():
    threading.Timer(0.2, os.killpg, [0, signal.SIGKILL]).start()
    time.sleep(600)


def watchdog_thread_interrupts_it():
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    time.sleep(600)


def watchdog_alarm_ends_its_group():
    signal.signal(signal.SIGALRM, lambda _number, _frame: os.killpg(0, signal.SIGTERM))
    signal.alarm(1)
    time.sleep(600)


def watchdog_process_ends_it():
    start(os.kill, os.getpid(), signal.SIGKILL)
    time.sleep(600)


def bare_exit():
    sys.exit(1)


def worker_crashes():
    start(ctypes.string_at, 0).join()


def crash_is_never_waited_for():
    wait_for_zombie(subprocess.Popen(CRASH).pid)


def forked_crash_is_never_waited_for():
    if not (child := os.fork()):
        ctypes.string_at(0)
    wait_for_zombie(child)


def crash_is_checked():
    subprocess.run(CRASH, check=True)


def status_is_passed_on():
    sys.exit(subprocess.run(raising(OOM), capture_output=True).returncode)


def exits_in_a_handler():
    try:
        fail(RuntimeError(OOM))
    except RuntimeError:
        sys.exit(3)


def exits_at_once_in_a_handler():
    try:
        fail(RuntimeError(OOM))
    except RuntimeError:
        os._exit(3)


def spawned_worker_exits():
    start(os._exit, 3, method="spawn").join()


def exits_with_a_message():
    sys.exit("the return is too low")


def own_hook_exits_0():
    sys.excepthook = lambda *_: os._exit(0)
    fail(KeyError("reward"))


def own_hook_in_a_thread():
    threading.excepthook = lambda _: None
    thread = threading.Thread(target=fail, args=(RuntimeError(OOM),))
    thread.start()
    thread.join()


def raw_thread_raises():
    start_new_thread(fail, (KeyError("reward"),))
    time.sleep(1)


def bug_in_the_handler():
    stop(lambda *_: {}["checkpoint"])


def crash_in_the_handler():
    stop(lambda *_: ctypes.string_at(0))


def group_ends_over_an_exception():
    try:
        fail(KeyError("reward"))
    finally:
        os.killpg(0, signal.SIGKILL)


def crashes_under_its_own_faulthandler():
    faulthandler.enable()
    ctypes.string_at(0)


def overflows_its_stack():
    sys.setrecursionlimit(10**7)

    def deeper():
        return list(map(lambda _: deeper(), [0]))  # noqa: C417  (through C, so the stack grows)

    deeper()


def environment_then_a_crash():
    start(fail, RuntimeError(NO_DRIVER)).join()
    worker_crashes()


def environment_and_a_lost_worker():
    start(fail, RuntimeError(NO_DRIVER)).join()
    start(os._exit, 3).join()


def environment_in_a_worker():
    worker = start(fail, RuntimeError(NO_DRIVER))
    worker.join()
    sys.exit(worker.exitcode)


def own_kind_of_memory_error():
    class BufferFull(MemoryError):
        pass

    fail(BufferFull("no room"))


def only_named_like_a_memory_error():
    class ReplayMemoryError(Exception):
        pass

    fail(ReplayMemoryError("it is empty"))


def pool_exception_escapes():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(fail, (KeyError("reward"),))


def resumed_worker_exits():
    ours, theirs = multiprocessing.Pipe()
    worker = start(lambda: sys.exit(theirs.recv()))
    for number in (signal.SIGSTOP, signal.SIGCONT):
        os.kill(worker.pid, number)
    ours.send(3)
    worker.join()


def exits_after_a_notification():
    signal.signal(signal.SIGUSR2, lambda *_: None)
    start(os.kill, os.getpid(), signal.SIGUSR2).join()
    sys.exit(2)


def goes_on_and_then_exits():
    logs_an_exception()
    print("step 1 loss nan")
    bare_exit()


def oddly_named_exception():
    fail(type("NAN", (Exception,), {})("the loss diverged"))


def syntax_error():
    compile("def step(:", "policy.py", "exec")


def says_why_and_exits_later():
    print(f"RuntimeError: {OOM}")
    print("\nstep 1 loss 0.5")
    bare_exit()


# Each of these never ends.


def spin():
    while True:
        pass


def spins():
    events.step(1)
    spin()


def waits_among_workers():
    events.phase("collecting")
    start(events.phase, "a worker's phase").join()
    start(spin)
    os.environ["SLOW_TO_START"] = "1"
    start(print, method="spawn")
    threading.Event().wait()


def waits_among_busy_threads():
    def churn(depth):
        return churn(depth - 1) if depth else [threading.Thread(target=int).start()]

    def forever():
        while True:
            churn(50)

    for _ in range(6):
        threading.Thread(target=forever, daemon=True).start()
    events.step(1)
    threading.Event().wait()


def steps_until_told():
    while not os.path.exists("finish"):
        events.step(time.monotonic_ns())
        open("under-way", "w").close()
        time.sleep(0.05)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
elif "SLOW_TO_START" in os.environ:
    spin()

"""Usage: workloads.py NAME. Small workloads that really fail, and some that only look it."""

import atexit
import mmap
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
import time

from rlmatrix_harness import events


def start(target, *arguments, **options):
    process = multiprocessing.Process(target=target, args=arguments, **options)
    process.start()
    return process


def eat_memory():
    held = []
    while len(held) < 100:
        held.append(b"x" * 2**24)
        time.sleep(0.02)


def child_killed_for_memory():
    start(eat_memory).join()


def full_shm():
    with open("/dev/shm/zoo", "w+b") as file:
        os.unlink(file.name)
        file.truncate(2**26)
        mmap.mmap(file.fileno(), 0).write(bytes(2**26))


def truncated_file():
    with open("data", "w+b") as file:
        file.truncate(2**16)
        memory = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        memory[9999]


def no_descriptors():
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
    return [os.pipe() for _ in range(100)]


def one_in_four():
    if random.random() < 0.25:
        raise ValueError(f"unlucky in process {os.getpid()}")


def flood():
    print("the first line")
    for number in range(400_000):
        print(f"line {number} has no error in it, only the word", "x" * 40)
        if number == 200_000:
            print("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
    print("the last line")
    sys.exit(1)


def not_utf8():
    os.write(1, b"caf\xe9 \xff\xfe \x1b[31mred\n")
    raise RuntimeError(os.fsdecode(b"no file caf\xe9"))


def alarming_words():
    print("Segmentation fault (core dumped)\nRuntimeError: CUDA error: out of memory")
    print("Traceback (most recent call last):\nOSError: [Errno 24] Too many open files")
    subprocess.run(["sh", "-c", "exit 3"], check=False)


def orderly_shutdown():
    terminated, killed = start(time.sleep, 60), start(time.sleep, 60)
    start(time.sleep, 60, daemon=True)
    terminated.terminate()
    killed.kill()


def fail_in_child(pipe):
    try:
        raise RuntimeError("CUDA error: out of memory")
    finally:
        pipe.close()
        time.sleep(0.5)  # so that the parent's EOFError comes first


def parent_sees_eof():
    ours, theirs = multiprocessing.Pipe()
    start(fail_in_child, theirs)
    theirs.close()
    ours.recv()


def fail_slowly(pipe):
    pipe.close()
    time.sleep(0.05)  # as reading a file of source may
    end = time.monotonic() + 0.3
    while time.monotonic() < end:  # as unwinding and formatting a traceback do
        pass
    raise RuntimeError("CUDA error: out of memory")


def parent_ends_failing_worker():
    ours, theirs = multiprocessing.Pipe()
    worker = start(fail_slowly, theirs)
    theirs.close()
    try:
        ours.recv()
    except EOFError:
        worker.terminate()
        raise


def fault_in_exit_handler():
    def synchronize():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    atexit.register(synchronize)
    atexit.register(int, "a harmless slip, which runs first")


def worker_vanishes():
    start(os._exit, 3).join()


def killed_by_itself():
    os.kill(os.getpid(), signal.SIGKILL)


def leaves_things_behind():
    subprocess.Popen(["sleep", "987654"], start_new_session=True)
    with open(f"/dev/shm/torch_{os.getpid()}_1", "wb") as file:
        file.write(bytes(2**22))
    locks = [multiprocessing.get_context("spawn").Lock() for _ in range(4)]
    time.sleep(1)
    os._exit(0 * len(locks))


def stall():
    events.phase("collecting")
    events.step(7)
    time.sleep(600)


def stuck_at_exit():
    events.phase("shutdown")
    start(time.sleep, 600)


def slow_but_moving():
    events.phase("collecting")
    for number in range(6000):
        events.step(number)
        time.sleep(0.1)
        print("under way")


def surroundings():
    print("user", os.getuid(), "interfaces", [name for _, name in socket.if_nameindex()])
    print("blocking", os.environ.get("CUDA_LAUNCH_BLOCKING"), os.environ.get("MALLOC_CHECK_"))


if __name__ == "__main__":
    globals()[sys.argv[1]]()

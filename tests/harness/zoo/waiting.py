"""Programs that end badly or wait, for the lines that their verdicts give."""

import ctypes
import multiprocessing
import os
import sys
import time


def explains_and_exits():
    print("the second batch repeats the first")
    sys.exit(1)


def raises_with_live_workers():
    multiprocessing.get_context("spawn").Process(target=time.sleep, args=(3600,)).start()
    raise ValueError("a mistake in the training loop")


def report(results):
    results.put(bytes(200_000))


def joins_before_it_reads():
    context = multiprocessing.get_context("fork")
    worker = context.Process(target=report, args=(results := context.Queue(),))
    worker.start()
    worker.join()
    results.get()


def forks_after_cuda():
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    raise RuntimeError("CUDA driver initialization failed, you might not have a CUDA gpu.")


def has_no_driver():
    raise RuntimeError("CUDA driver initialization failed, you might not have a CUDA gpu.")


def frees_a_long_chain():
    ctypes.CDLL(os.environ["CHAIN"]).free_a_chain(10**6)


if __name__ == "__main__":
    globals()[sys.argv[1]]()

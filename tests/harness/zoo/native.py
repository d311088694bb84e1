"""Usage: native.py LIBRARY FUNCTION START_METHOD. A grandchild calls it; the top process exits 0."""

import ctypes
import multiprocessing
import sys


def _step():
    getattr(ctypes.PyDLL(f"./{sys.argv[1]}"), sys.argv[2])()  # PyDLL keeps the GIL


def run(target):
    process = multiprocessing.get_context(sys.argv[3]).Process(target=target)
    process.start()
    process.join()


def worker():
    run(_step)


if __name__ == "__main__":
    _step() if sys.argv[3] == "here" else run(worker)

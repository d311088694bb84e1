"""Runs programs as `stress` runs its cases, and prints their symptoms."""

import json
import os
import subprocess
import sys
from pathlib import Path

from rlmatrix_harness.stress import warm
from rlmatrix_harness.stress.failures import failures_in

PROGRAM = """
import ctypes, multiprocessing, os, threading, time
from rlmatrix_harness.stress import watch

def work():
    {}

def main():
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
    print("episode_reward: 3.5", flush=True)  # which is no broken check
    assert not worker.exitcode

if __name__ == "__main__":
    watch.run(main)
"""
WORK = {
    "passes": "pass",
    "raises": "raise KeyError('ours')",
    "crashes": "ctypes.string_at(0)",
    "waits": "threading.Event().wait()",
    "spins": "all(iter(time.time, 0))",
}

OWN = {"contained": True, "gpu": False, "watch_memory": False, "is_brief": True, "trace": True}


def run(work, is_fresh):
    request = {**json.loads(Path("../request.json").read_text()), **OWN, "prints_progress": False}
    evidence = warm.run(PROGRAM.format(work), request, 1, is_fresh=is_fresh)
    return [*(failure.symptom for failure in failures_in(evidence)), evidence["traced"]]


if __name__ == "__main__":
    if os.environ["RLMATRIX_EVENTS"]:
        without_hooks = {**os.environ, "RLMATRIX_EVENTS": ""}
        sys.exit(subprocess.call([sys.executable, __file__], env=without_hooks))
    found = {name: run(work, False) for name, work in WORK.items()}
    print(json.dumps({**found, "fresh": run(WORK["raises"], True)}))

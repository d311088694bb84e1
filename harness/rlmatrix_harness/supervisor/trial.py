"""One trial, from its request to its evidence. docs/results.md describes the format."""

import dataclasses
import itertools
import json
import os
import re
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlmatrix_harness import procfs
from rlmatrix_harness.supervisor import artifacts, isolation, launch, passed
from rlmatrix_harness.supervisor.output import CappedOutput
from rlmatrix_harness.supervisor.processes import Process
from rlmatrix_harness.supervisor.telling import Teller
from rlmatrix_harness.supervisor.watch import Watch

FORMAT = 1
_PACKAGES = ("torch", "torchrl", "tensordict", "numpy")
_MAX_QUIET_PROCESSES, _MAX_THREADS, _MAX_FRAMES = 300, 12, 40
_OUTPUT_OF_A_SESSION = 2000


def main(folder: Path, enter: Callable[[], None] | None = None) -> None:
    request = json.loads((folder / "request.json").read_text())
    if request["format"] != FORMAT:
        raise SystemExit(f"this harness reads format {FORMAT}, not {request['format']}")
    request["passed"] = passed.take(folder)
    request["arguments"] = [
        passed.filled_in(word, request["passed"]) for word in request["arguments"]
    ]
    hider = passed.Hider(request["passed"].values())
    for name in ("stacks", "work", "cores"):
        (folder / name).mkdir(exist_ok=True)
    isolated = request["contained"] or (request["isolate"] and isolation.isolate(request["shm"]))
    launch.limit_descriptors(request)
    began = time.time()
    output, teller, sessions = CappedOutput(), Teller(request), list[dict[str, Any]]()
    # Not in the trial's folder, whose path may be too long for the sockets that go here.
    with tempfile.TemporaryDirectory(prefix="rlmatrix-", ignore_cleanup_errors=True) as scratch:
        os.environ["TMPDIR"] = scratch
        os.environ.setdefault("HOME", scratch)
        done: list[str] = []
        while True:  # pytest starts anew after each test that it did not survive
            launch.tell_suite(folder, request, done)
            watch = Watch(folder, request, output, teller)
            watch.start(enter)
            host = _platform(folder)  # while the workload starts, so that it costs no time
            watch.finish()
            if not isolated or watch.journal.tests.is_cut_short:
                isolation.remove_shared_files(watch.processes, began)
            if watch.abandoned or not (names := watch.journal.tests.to_skip(done)):
                break
            done += names
            session = hider.in_json(_evidence(folder, request, watch))
            sessions.append({**session, "output": session["output"][-_OUTPUT_OF_A_SESSION:]})
    if watch.abandoned:
        return
    for core in (folder / "work").glob("core*") if request["debug"] else ():
        if re.fullmatch(r"core(\.\d+)?", core.name) and core.stat().st_mtime >= began - 1:
            shutil.move(core, folder / "cores")
    host.update(watch.journal.host or {})
    if "RLMATRIX_SIM_LEDGER" in os.environ and not request["simulated"]:
        # The hooks replaced torch's kernels. Results go by the GPU's name, so that says it.
        for gpu in host.get("gpus", ()):
            gpu["name"] += " (kernels replaced)"
    evidence = hider.in_json(_evidence(folder, request, watch))
    evidence |= {"host": host, "isolated": isolated}
    evidence["earlier_sessions"] = sessions
    evidence["seconds"] += sum(each["seconds"] for each in sessions)
    if wanted := request.get("artifacts"):
        evidence["notes"] = artifacts.pack(folder, wanted, request["room_for_artifacts"], hider)
    (folder / "evidence.part").write_text(json.dumps(evidence))
    (folder / "evidence.part").rename(folder / "evidence.json")


def _evidence(folder: Path, request: dict[str, Any], watch: Watch) -> dict[str, Any]:
    journal, output, now = watch.journal, watch.output.text(), time.monotonic()

    def dated(record: dict[str, Any] | None) -> dict[str, Any] | None:
        """On the trial's own clock, and with the step that it had reached."""
        return record and {
            **record,
            "at": record["at"] - watch.started,
            "step": journal.step_at(record["at"]),
        }

    def describe(process: Process) -> dict[str, Any]:
        stack = procfs.read(str(folder / "stacks" / str(process.pid)))
        if process.killed_for == "end":  # without the tracer, our own dump can fault
            stack = stack.partition("Fatal Python error")[0]
        record = dataclasses.asdict(process)
        ended_at = record.pop("ended_at")
        return {
            **record,
            "ended": dated({"at": ended_at}) if ended_at else None,
            "fault": dated(process.fault),
            "exit_error": dated(process.exit_error),
            "received": {name: at - watch.started for name, at in process.received.items()},
            "python_stack": _shortened(stack) or None,
        }

    leaked = re.findall(r"There appear to be (\d+) leaked semaphore", output)
    return {
        "format": FORMAT,
        "seconds": now - watch.started,
        "traced": watch.traced,
        "sanitized": bool(launch.sanitizer(request)),
        "contained": request["contained"],
        "processes": [describe(process) for process in _worth_keeping(watch)],
        "errors": [dated(error) for error in journal.errors + journal.ignored_errors],
        "stopped": dated(watch.stopped),
        "not_run": dated(journal.not_run),
        "step": journal.step_at(now),
        "early_reads": [at - watch.started for at in journal.early_reads],
        "facts": journal.facts,
        "collectors": [*journal.collectors.values()],
        "first_batch_at": journal.first_batch_at and journal.first_batch_at - watch.started,
        "warnings": [{"pid": pid, "text": text} for pid, text in journal.warnings],
        "oom_kills": watch.memory.new_oom_kills(),
        "peak_memory": {
            "host": watch.memory.peak_host,
            "shm": watch.memory.peak_shm,
            "gpu": journal.peak_gpu_memory,
        },
        "others_gpu_memory": journal.others_gpu_memory,
        "memory_over_time": watch.memory.over_time,
        "leaked_semaphores": sum(map(int, leaked)),
        "output": output,
        "tests": journal.tests.as_evidence(watch.started) if request.get("suite") else None,
        "collected": journal.tests.collected,
    }


def _shortened(dump: str) -> str:
    """Each thread's innermost frames, and the last threads, since the main one comes last."""
    threads = re.split(r"^(?=\S)", dump.partition("\nExtension modules")[0], flags=re.MULTILINE)
    return "".join("".join(each.splitlines(True)[:_MAX_FRAMES]) for each in threads[-_MAX_THREADS:])


def _worth_keeping(watch: Watch) -> list[Process]:
    """A workload may start thousands of programs; only those that ended well are ever left out."""
    raised = {error["pid"] for error in watch.journal.errors + watch.journal.ignored_errors}
    return [
        process
        for index, process in enumerate(watch.processes.values())
        if index < _MAX_QUIET_PROCESSES
        or (process.exit_code != 0 or process.took_context or process.pid in raised)
    ]


def _platform(folder: Path) -> dict[str, Any]:
    import importlib.metadata
    import platform

    places = [str(folder / "site-packages"), *sys.path]
    packages = {
        name: found.version
        for name in _PACKAGES
        for found in itertools.islice(importlib.metadata.distributions(name=name, path=places), 1)
    }
    kernel = os.uname().release
    return {
        "kernel": kernel,
        "platform": "wsl2" if "microsoft" in kernel.lower() else "linux",
        "python": platform.python_version(),
        "packages": packages,
        "descriptors": resource.getrlimit(resource.RLIMIT_NOFILE),
    }

"""One trial, from its request to its evidence. docs/results.md describes the format."""

import dataclasses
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
from rlmatrix_harness.supervisor.live_feed import LiveFeed
from rlmatrix_harness.supervisor.output import CappedOutput
from rlmatrix_harness.supervisor.processes import Process
from rlmatrix_harness.supervisor.watch import Watch

FORMAT = 1
_PACKAGES = ("torch", "torchrl", "tensordict", "numpy")
_MAX_QUIET_PROCESSES = 300
_MAX_THREADS = 12
_MAX_FRAMES = 40
_OUTPUT_OF_A_SESSION = 2000


def main(folder: Path, enter: Callable[[], None] | None = None) -> None:
    """Run the trial of the folder's request.json, and write evidence.json unless it is abandoned.

    `enter` is a workload that this process has loaded already, to run in place of the command.
    """
    request = _read_request(folder)
    masker = passed.Masker(request["passed"].values())
    for name in ("stacks", "work", "cores"):
        (folder / name).mkdir(exist_ok=True)
    isolated = request["contained"] or (request["isolate"] and isolation.isolate(request["shm"]))
    launch.limit_descriptors(request)
    began = time.time()
    output = CappedOutput()
    feed = LiveFeed(request, masker)
    earlier_sessions: list[dict[str, Any]] = []
    # Not in the trial's folder, whose path may be too long for the sockets that go here.
    with tempfile.TemporaryDirectory(prefix="rlmatrix-", ignore_cleanup_errors=True) as scratch:
        os.environ["TMPDIR"] = scratch
        os.environ.setdefault("HOME", scratch)
        done: list[str] = []
        while True:  # pytest starts anew after each test that it did not survive
            launch.write_suite_file(folder, request, done)
            watch = Watch(folder, request, output, feed)
            watch.start(enter)
            host = _platform(folder)  # while the workload starts, so that it costs no time
            watch.finish()
            if not isolated or watch.journal.tests.is_cut_short:
                isolation.remove_shared_files(watch.processes, began)
            if watch.abandoned:
                return
            newly_done = watch.journal.tests.to_skip(done)
            if not newly_done:
                break
            done += newly_done
            session = masker.mask_json(_evidence(folder, request, watch))
            session["output"] = session["output"][-_OUTPUT_OF_A_SESSION:]
            earlier_sessions.append(session)
    if request["debug"]:
        _keep_core_dumps(folder, began)
    evidence = masker.mask_json(_evidence(folder, request, watch))
    evidence["host"] = host | _gpu_facts(request, watch)
    evidence["isolated"] = isolated
    evidence["earlier_sessions"] = earlier_sessions
    evidence["seconds"] += sum(session["seconds"] for session in earlier_sessions)
    if patterns := request.get("artifacts"):
        notes = artifacts.pack(folder, patterns, request["room_for_artifacts"], masker)
        evidence["notes"] = masker.mask_json(notes)
    (folder / "evidence.part").write_text(json.dumps(evidence))
    (folder / "evidence.part").rename(folder / "evidence.json")


def _read_request(folder: Path) -> dict[str, Any]:
    """Return the request, with the variables that the host passed beside it."""
    request: dict[str, Any] = json.loads((folder / "request.json").read_text())
    if request["format"] != FORMAT:
        raise SystemExit(f"this harness reads format {FORMAT}, not {request['format']}")
    request["passed"] = passed.take(folder)
    request["arguments"] = [
        passed.fill_in(argument, request["passed"]) for argument in request["arguments"]
    ]
    return request


def _keep_core_dumps(folder: Path, began: float) -> None:
    for core in (folder / "work").glob("core*"):
        if re.fullmatch(r"core(\.\d+)?", core.name) and core.stat().st_mtime >= began - 1:
            shutil.move(core, folder / "cores")


def _gpu_facts(request: dict[str, Any], watch: Watch) -> dict[str, Any]:
    """Return what the GPU watcher said of the driver and the GPUs."""
    facts = watch.journal.host or {}
    if "RLMATRIX_SIM_LEDGER" in os.environ and not request["simulated"]:
        # The hooks replaced torch's kernels. Results go by the GPU's name, so that says it.
        for gpu in facts.get("gpus", ()):
            gpu["name"] += " (kernels replaced)"
    return facts


def _evidence(folder: Path, request: dict[str, Any], watch: Watch) -> dict[str, Any]:
    """Return the evidence of one session."""
    journal = watch.journal
    output = watch.output.text()
    now = time.monotonic()
    leaked = re.findall(r"There appear to be (\d+) leaked semaphore", output)
    first_batch_at = None
    if journal.first_batch_at:
        first_batch_at = journal.first_batch_at - watch.started
    return {
        "format": FORMAT,
        "seconds": now - watch.started,
        "traced": watch.traced,
        "sanitized": bool(launch.sanitizer(request)),
        "contained": request["contained"],
        "processes": [_describe(process, folder, watch) for process in _worth_keeping(watch)],
        "errors": [_dated(error, watch) for error in journal.errors + journal.ignored_errors],
        "stopped": _dated(watch.stopped, watch),
        "not_run": _dated(journal.not_run, watch),
        "step": journal.step_at(now),
        "early_reads": [at - watch.started for at in journal.early_reads],
        "facts": journal.facts,
        "collectors": list(journal.collectors.values()),
        "first_batch_at": first_batch_at,
        "warnings": [{"pid": pid, "text": text} for pid, text in journal.warnings],
        "oom_kills": watch.memory.new_oom_kills(),
        "peak_memory": {
            "host": watch.memory.peak_host,
            "shm": watch.memory.peak_shm,
            "gpu": journal.peak_gpu_memory,
        },
        "others_gpu_memory": journal.others_gpu_memory,
        "memory_over_time": watch.memory.over_time,
        "leaked_semaphores": sum(int(count) for count in leaked),
        "output": output,
        "tests": journal.tests.as_evidence(watch.started) if request.get("suite") else None,
        "collected": journal.tests.collected,
    }


def _dated(record: dict[str, Any] | None, watch: Watch) -> dict[str, Any] | None:
    """Return a record with its time on the trial's own clock, and the step reached by then."""
    if record is None:
        return None
    return {
        **record,
        "at": record["at"] - watch.started,
        "step": watch.journal.step_at(record["at"]),
    }


def _describe(process: Process, folder: Path, watch: Watch) -> dict[str, Any]:
    """Return a process as the evidence has it."""
    dump = procfs.read(str(folder / "stacks" / str(process.pid)))
    if process.killed_for == "end":  # without the tracer, our own dump can fault
        dump = dump.partition("Fatal Python error")[0]
    record = dataclasses.asdict(process)
    ended_at = record.pop("ended_at")
    return {
        **record,
        "ended": _dated({"at": ended_at}, watch) if ended_at else None,
        "fault": _dated(process.fault, watch),
        "exit_error": _dated(process.exit_error, watch),
        "received": {name: at - watch.started for name, at in process.received.items()},
        "python_stack": _shorten(dump) or None,
    }


def _shorten(dump: str) -> str:
    """Return the innermost frames of a dump's last threads, since the main one comes last."""
    stacks, _, _ = dump.partition("\nExtension modules")
    threads = re.split(r"^(?=\S)", stacks, flags=re.MULTILINE)
    lines: list[str] = []
    for thread in threads[-_MAX_THREADS:]:
        lines += thread.splitlines(keepends=True)[:_MAX_FRAMES]
    return "".join(lines)


def _worth_keeping(watch: Watch) -> list[Process]:
    """Return the first processes, and each later one that did more than end well.

    A workload may start thousands of programs.
    """
    raised = {error["pid"] for error in watch.journal.errors + watch.journal.ignored_errors}
    kept = []
    for index, process in enumerate(watch.processes.values()):
        is_notable = process.exit_code != 0 or process.took_context or process.pid in raised
        if index < _MAX_QUIET_PROCESSES or is_notable:
            kept.append(process)
    return kept


def _platform(folder: Path) -> dict[str, Any]:
    """Return the facts about the host and the stack that need no GPU."""
    import importlib.metadata
    import platform

    search_path = [str(folder / "site-packages"), *sys.path]
    packages = {}
    for name in _PACKAGES:
        for package in importlib.metadata.distributions(name=name, path=search_path):
            packages[name] = package.version
            break  # the first is the one that gets imported
    kernel = os.uname().release
    return {
        "kernel": kernel,
        "platform": "wsl2" if "microsoft" in kernel.lower() else "linux",
        "python": platform.python_version(),
        "packages": packages,
        "descriptors": resource.getrlimit(resource.RLIMIT_NOFILE),
    }

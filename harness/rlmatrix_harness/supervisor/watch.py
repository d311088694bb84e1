"""The supervisor's loop: from the workload's start until none of its processes is left."""

import contextlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlmatrix_harness import procfs
from rlmatrix_harness.events import DUMP_SIGNAL
from rlmatrix_harness.supervisor import launch, libc
from rlmatrix_harness.supervisor.journal import Journal
from rlmatrix_harness.supervisor.memory import MemoryWatch
from rlmatrix_harness.supervisor.output import CappedOutput
from rlmatrix_harness.supervisor.processes import ProcessTable
from rlmatrix_harness.supervisor.stalls import StallWatch
from rlmatrix_harness.supervisor.tracer import Tracer

_WAIT_FOR_THREADS_TOO = 0x40000000
_SAMPLE_INTERVAL = 0.2
_GPU_ANSWER_TIME = 120  # without persistence mode, waking a card can take a minute
_GRACE = 4  # torch's shared memory manager lingers for 2 s


class Watch:
    def __init__(self, folder: Path, request: dict[str, Any]) -> None:
        self._folder, self._request = folder, request
        self.processes = ProcessTable()
        self.journal = Journal(folder / "events", self.processes)
        self.output = CappedOutput()
        self.memory = MemoryWatch(request["memory"] if request["watch_memory"] else None)
        self.started = time.monotonic()
        self.stopped: dict[str, Any] | None = None
        self.traced = self.abandoned = False
        self._tracer, self._stalls = Tracer(self.processes), StallWatch(request["stall"])
        self._stalls_after_error = StallWatch(request["stall"] / 4)  # little is left to learn
        self._top = self._gpu_watcher = 0
        self._next_sample = 0.0
        self._output_out, self._output_in = os.pipe()
        self._wake_out, wake_in = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        # Outside a container the host holds our input open, so its end means that the host died.
        self._sources = [self._output_out, self._wake_out, *([] if request["contained"] else [0])]
        signal.set_wakeup_fd(wake_in, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "abandoned", True))
        libc.call("prctl", libc.PR_SET_CHILD_SUBREAPER, 1)

    def finish(self) -> None:
        try:
            self._serve(until=self._is_over)
            if self.stopped:
                self._take_stacks()
            elif not self.abandoned:
                self._serve(until=lambda: not self._alive(), seconds=_GRACE)
                for process in self._alive():
                    self.processes[process.pid].left_behind = True
        finally:
            self._end_everything()

    def start(self) -> None:
        request, work = self._request, self._folder / "work"
        variables = launch.environment(self._folder, request)
        if request["gpu"]:
            command = [sys.executable, "-S", "-m", "rlmatrix_harness.gpu_watch"]
            # A scenario may hide the GPU from itself, but its result still belongs to that GPU.
            unhidden = {k: v for k, v in variables.items() if k != "CUDA_VISIBLE_DEVICES"}
            if "CUDA_VISIBLE_DEVICES" in os.environ:
                unhidden["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]
            self._gpu_watcher, _ = launch.start(command, unhidden, work, self._output_in)
        self.started = time.monotonic()
        command = [*launch.sanitizer(request), sys.executable, *request["arguments"]]
        attach = self._tracer.attach if request["trace"] else None
        self._top, self.traced = launch.start(
            command, variables, work, self._output_in, attach, core_dumps=request["debug"]
        )
        self.processes[self._top].role = "main"
        self.processes[self._top].command = " ".join(command)  # it may not have become that yet

    def _gpu_has_answered(self) -> bool:
        self.journal.catch_up()
        return self.journal.host is not None or not self._gpu_watcher or self.abandoned

    def _serve(self, until: Callable[[], bool], seconds: float = float("inf")) -> None:
        end = time.monotonic() + seconds
        while not until() and time.monotonic() < end:
            ready = select.select(self._sources, [], [], 0.05)[0]
            if self._output_out in ready:
                self.output.add(os.read(self._output_out, 1 << 16))
            if self._wake_out in ready:
                os.read(self._wake_out, 4096)
            if 0 in ready and not os.read(0, 4096):
                self._sources.remove(0)
                self.abandoned = True
            self._reap()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | _WAIT_FOR_THREADS_TOO))[0]:
                thread, status = change
                if os.WIFSTOPPED(status):
                    self._tracer.on_stop(thread, status)
                elif thread == self._gpu_watcher:
                    self._gpu_watcher = 0
                else:
                    self._tracer.on_end(thread)
                    if thread in self.processes or not self.traced:
                        self.processes[thread].end(status)

    def _alive(self) -> list[procfs.Status]:
        return [each for each in procfs.descendants(os.getpid()) if each.pid != self._gpu_watcher]

    def _is_over(self) -> bool:
        if self.abandoned or self.processes[self._top].ended_at is not None:
            return True
        if (now := time.monotonic()) >= self._next_sample:
            self._sample(now)
            self._next_sample = time.monotonic() + _SAMPLE_INTERVAL
        return self.stopped is not None

    def _sample(self, now: float) -> None:
        self.journal.catch_up()
        alive = self._alive()
        pids = (self.processes[each.pid].pid for each in alive)  # which also enters them
        if victim := self.memory.sample(pids, now - self.started, self.journal.gpu_memory):
            self._kill(victim, "memory")
        progressed_at = self.journal.progressed_at or self.started
        stalls = self._stalls_after_error if self.journal.errors else self._stalls
        stalled = stalls.is_stalled(now, progressed_at, alive)
        reports_progress = self.journal.reports_progress
        if (stalled and reports_progress) or now - self.started > self._request["timeout"]:
            self.stopped = {
                "at": now,
                "stalled": stalled,
                "reports_progress": reports_progress,
                "silent_for": now - progressed_at,
                "phase": self.journal.phase,
            }

    def _take_stacks(self) -> None:
        alive = [process.pid for process in self._alive()]
        for pid in alive:
            self._tracer.ask_for_stacks(pid)
        self._serve(until=lambda: not self._tracer.awaited, seconds=20)
        for pid in alive:
            self.processes[pid].killed_for = "end"  # the dump's signal may disturb it
            if procfs.catches(pid, DUMP_SIGNAL):  # it would kill any other process
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, DUMP_SIGNAL)
        self._serve(until=lambda: False, seconds=1)

    def _kill(self, pid: int, reason: str) -> None:
        self.processes[pid].killed_for = self.processes[pid].killed_for or reason
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    def _end_everything(self) -> None:
        def kill_all(spare_trackers: bool) -> bool:
            alive = self._alive()
            for process in alive:
                if not (spare_trackers and "resource_tracker" in procfs.command(process.pid)):
                    self._kill(process.pid, "end")
            return not alive

        # multiprocessing's tracker removes the semaphores once the others are gone.
        self._serve(until=lambda: kill_all(spare_trackers=True), seconds=2)
        self._serve(until=lambda: kill_all(spare_trackers=False), seconds=20)
        self._serve(until=self._gpu_has_answered, seconds=_GPU_ANSWER_TIME)
        if self._gpu_watcher:
            os.kill(self._gpu_watcher, signal.SIGKILL)
        self._serve(until=self._is_drained, seconds=2)
        self.journal.catch_up()

    def _is_drained(self) -> bool:
        self._reap()
        return not self._gpu_watcher and not select.select([self._output_out], [], [], 0)[0]

"""The supervisor's loop: from the workload's start until none of its processes is left."""

import contextlib
import fcntl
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
from rlmatrix_harness.supervisor.output import PIECE, CappedOutput
from rlmatrix_harness.supervisor.passed import Hider
from rlmatrix_harness.supervisor.patience import Patience
from rlmatrix_harness.supervisor.processes import ProcessTable
from rlmatrix_harness.supervisor.stalls import Clock
from rlmatrix_harness.supervisor.telling import Teller
from rlmatrix_harness.supervisor.tracer import Tracer

_WAIT_FOR_THREADS_TOO = 0x40000000
_SAMPLE_INTERVAL = 0.2
_GPU_ANSWER_TIME = 120  # without persistence mode, waking a card can take a minute
_TIME_TO_STOP, _TIME_FOR_STACKS = 5, 20
_GRACE = 4  # torch's shared memory manager lingers for 2 s


def _is_tracker(pid: int) -> bool:
    """multiprocessing's, which removes the semaphores once the others are gone."""
    return "resource_tracker" in procfs.command(pid)


class Watch:
    def __init__(
        self, folder: Path, request: dict[str, Any], output: CappedOutput, teller: Teller
    ) -> None:
        self._folder, self._request, self.output, self._teller = folder, request, output, teller
        self._hider = Hider(request.get("passed", {}).values())
        self.processes = ProcessTable()
        self.journal = Journal(folder / "events", self.processes)
        # A brief workload has no reason to be idle, whether or not it reports progress.
        self.journal.reports_progress = request.get("is_brief", False)
        self.memory = MemoryWatch(request["memory"] if request["watch_memory"] else None)
        self.started = time.monotonic()
        self.stopped: dict[str, Any] | None = None
        self.traced = self.abandoned = False
        self._tracer = Tracer(self.processes)
        self._patience = Patience(request, self.journal, self.processes)
        self._top = self._gpu_watcher = 0
        self._clock = Clock()
        self._next_sample = 0.0
        self._output_out, self._output_in = os.pipe()
        with contextlib.suppress(OSError):  # so that a loud workload seldom waits for us
            fcntl.fcntl(self._output_in, fcntl.F_SETPIPE_SZ, PIECE)
        self._wake_out, self._wake_in = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        # Outside a container the host holds our input open, so its end means that the host died.
        self._sources = [self._output_out, self._wake_out, *([] if request["contained"] else [0])]
        signal.set_wakeup_fd(self._wake_in, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "abandoned", True))
        libc.call("prctl", libc.PR_SET_CHILD_SUBREAPER, 1)

    def finish(self) -> None:
        try:
            self._serve(until=self._is_over)
            if self.stopped:
                self._take_stacks()
            elif not self.abandoned and not self._request.get("is_brief"):
                self._serve(until=lambda: not self._alive(), seconds=_GRACE)
                for process in self._alive():
                    self.processes[process.pid].left_behind = True
        finally:
            self._end_everything()
            self._take_output(self._hider.flush())
            self._teller.flush()
            signal.set_wakeup_fd(-1)
            for descriptor in (self._output_out, self._output_in, self._wake_out, self._wake_in):
                os.close(descriptor)
            self.journal.close()

    def start(self, enter: Callable[[], None] | None = None) -> None:
        request, work = self._request, self._folder / "work"
        variables = launch.environment(self._folder, request)
        if request["gpu"]:
            command = [sys.executable, "-S", "-m", "rlmatrix_harness.gpu_watch"]
            # A scenario may hide the GPU from itself, but its result still belongs to that GPU.
            unhidden = {k: v for k, v in variables.items() if k != "CUDA_VISIBLE_DEVICES"}
            if "CUDA_VISIBLE_DEVICES" in os.environ:
                unhidden["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]
            self._gpu_watcher, _ = launch.start(command, unhidden, work, self._output_in)
        self.started, self._clock = time.monotonic(), Clock()
        if not (program := launch.program(request, variables, work)):
            reason = f"the stack has no program {request['program']}; `requires` adds packages"
            self.journal.not_run = {"at": self.started, "reason": reason}
        command = [*launch.sanitizer(request), program or "", *request["arguments"]]
        attach = self._tracer.attach if request["trace"] else None
        self._top, self.traced = launch.start(
            command, variables, work, self._output_in, attach, request["debug"], enter
        )
        self.processes[self._top].role = "main"
        self.processes[self._top].command = " ".join(command)  # it may not have become that yet

    def _gpu_has_answered(self) -> bool:
        self.journal.catch_up()
        return self.journal.host is not None or not self._gpu_watcher or self.abandoned

    def _serve(self, until: Callable[[], bool], seconds: float = float("inf")) -> None:
        end = self._clock.now() + seconds
        while not until() and self._clock.now() < end:
            ready = select.select(self._sources, [], [], 0.05)[0]
            if self._output_out in ready:
                self._take_output(self._hider.in_stream(os.read(self._output_out, PIECE)))
            if self._wake_out in ready:
                os.read(self._wake_out, 4096)
            if 0 in ready and not os.read(0, 4096):
                self._sources.remove(0)
                self.abandoned = True
            self._reap()

    def _take_output(self, piece: bytes) -> None:
        self.output.add(piece)
        self._teller.add(piece)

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
                        self.processes.on_wait(thread, status)
                        self.processes[thread].unnoticed |= not self.traced

    def _alive(self) -> list[procfs.Status]:
        return [each for each in procfs.descendants(os.getpid()) if each.pid != self._gpu_watcher]

    def _is_over(self) -> bool:
        if self.abandoned or self.processes[self._top].ended_at is not None:
            return True
        if (now := self._clock.now()) >= self._next_sample:
            self._sample(now)
            self._next_sample = self._clock.now() + _SAMPLE_INTERVAL
        return self.stopped is not None

    def _sample(self, now: float) -> None:
        self.journal.catch_up()
        self._teller.tell(now, self.journal.progress)
        alive = self._alive()
        pids = (self.processes[each.pid].pid for each in alive)  # which also enters them
        if victim := self.memory.sample(pids, now, self.journal.gpu_memory):
            self._kill(victim, "memory")
        owed = self._tracer.seconds_owed
        self.stopped = self._patience.reason_to_stop(now, alive, self._top, owed)

    def _take_stacks(self) -> None:
        alive = [each.pid for each in self._alive() if not _is_tracker(each.pid)]
        for pid in alive:
            self.processes[pid].killed_for = "end"
        if self.traced:
            self._tracer.freeze(alive)
            self._serve(until=self._tracer.is_still, seconds=_TIME_TO_STOP)
            end = self._clock.now() + _TIME_FOR_STACKS
            for _ in (each for pid in alive for each in self._tracer.take_stacks(pid)):
                self._serve(until=self._tracer.has_dumped, seconds=_TIME_TO_STOP)
                if self._clock.now() > end:
                    break
            return
        for pid in alive:
            if procfs.has_signal(pid, "SigCgt", DUMP_SIGNAL):  # it would kill any other process
                with contextlib.suppress(OSError):
                    libc.signal_thread(pid, pid, DUMP_SIGNAL)
        self._serve(until=lambda: False, seconds=1)

    def _kill(self, pid: int, reason: str) -> None:
        self.processes[pid].killed_for = self.processes[pid].killed_for or reason
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    def _end_everything(self) -> None:
        def kill_all(spare_trackers: bool) -> bool:
            alive = self._alive()
            for process in alive:
                if not (spare_trackers and _is_tracker(process.pid)):
                    self._kill(process.pid, "end")
            return not alive

        self._serve(until=lambda: kill_all(spare_trackers=True), seconds=2)
        self._serve(until=lambda: kill_all(spare_trackers=False), seconds=20)
        self._end_gpu_watcher()
        self._serve(until=self._is_drained, seconds=2)
        self.journal.catch_up()

    def _end_gpu_watcher(self) -> None:
        """Wait for the facts about the GPUs, and then for what others hold of them."""
        self._serve(until=self._gpu_has_answered, seconds=_GPU_ANSWER_TIME)
        if self._gpu_watcher and not self.abandoned:
            os.kill(self._gpu_watcher, signal.SIGTERM)
            self._serve(until=lambda: not self._gpu_watcher, seconds=_TIME_TO_STOP)
        if self._gpu_watcher:
            os.kill(self._gpu_watcher, signal.SIGKILL)

    def _is_drained(self) -> bool:
        self._reap()
        has_ended = self.processes[self._top].ended_at is not None  # only after all its threads
        return (
            has_ended
            and not self._gpu_watcher
            and not select.select([self._output_out], [], [], 0)[0]
        )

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
from rlmatrix_harness.supervisor.live_feed import LiveFeed
from rlmatrix_harness.supervisor.memory import MemoryWatch
from rlmatrix_harness.supervisor.output import PIECE, CappedOutput
from rlmatrix_harness.supervisor.passed import Masker
from rlmatrix_harness.supervisor.patience import Patience
from rlmatrix_harness.supervisor.processes import ProcessTable
from rlmatrix_harness.supervisor.stalls import Clock
from rlmatrix_harness.supervisor.tracer import Tracer

_STDIN = 0
_WAIT_FOR_THREADS_TOO = 0x40000000
_SAMPLE_INTERVAL = 0.2
_GPU_ANSWER_TIME = 120  # without persistence mode, waking a card can take a minute
_TIME_TO_STOP = 5
_TIME_FOR_STACKS = 20
_GRACE = 4  # torch's shared memory manager lingers for 2 s


def _is_tracker(pid: int) -> bool:
    """Return whether it is multiprocessing's, which removes the semaphores once all others end."""
    return "resource_tracker" in procfs.command(pid)


def _without_hidden_gpus(variables: dict[str, str]) -> dict[str, str]:
    """Return the variables with the supervisor's own choice of GPUs, in place of the scenario's.

    A scenario may hide the GPU from itself, but its result still belongs to that GPU.
    """
    unhidden = dict(variables)
    unhidden.pop("CUDA_VISIBLE_DEVICES", None)
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        unhidden["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]
    return unhidden


class Watch:
    """One session: a run of the workload, which `start` begins and `finish` sees to its end."""

    def __init__(
        self, folder: Path, request: dict[str, Any], output: CappedOutput, feed: LiveFeed
    ) -> None:
        self._folder = folder
        self._request = request
        self.output = output
        self._feed = feed
        self._masker = Masker(request.get("passed", {}).values())
        self.processes = ProcessTable()
        self.journal = Journal(folder / "events", self.processes)
        # A brief workload has no reason to be idle, whether or not it reports progress.
        self.journal.reports_progress = request.get("is_brief", False)
        self.memory = MemoryWatch(request["memory"] if request["watch_memory"] else None)
        self.started = time.monotonic()
        self.stopped: dict[str, Any] | None = None
        self.traced = False
        self.abandoned = False  # the host has gone, or has told the supervisor to stop
        self._tracer = Tracer(self.processes)
        self._patience = Patience(request, self.journal, self.processes)
        self._top = 0  # the id of the workload's first process
        self._gpu_watcher = 0  # its id, while it runs
        self._clock = Clock()
        self._next_sample = 0.0
        self._output_out, self._output_in = os.pipe()
        with contextlib.suppress(OSError):  # so that a loud workload seldom waits for us
            fcntl.fcntl(self._output_in, fcntl.F_SETPIPE_SZ, PIECE)
        self._wake_out, self._wake_in = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._sources = [self._output_out, self._wake_out]
        # Outside a container the host holds our input open, so its end means that the host died.
        if not request["contained"]:
            self._sources.append(_STDIN)
        signal.set_wakeup_fd(self._wake_in, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # only a handled signal wakes the loop
        signal.signal(signal.SIGTERM, self._on_sigterm)
        libc.call("prctl", libc.PR_SET_CHILD_SUBREAPER, 1)

    def start(self, enter: Callable[[], None] | None = None) -> None:
        """Start the GPU watcher and the workload, for which `enter` stands in if it is given."""
        request = self._request
        work = self._folder / "work"
        variables = launch.environment(self._folder, request)
        if request["gpu"]:
            command = [sys.executable, "-S", "-m", "rlmatrix_harness.gpu_watch"]
            watcher = launch.start(command, _without_hidden_gpus(variables), work, self._output_in)
            self._gpu_watcher = watcher.pid
        self.started = time.monotonic()
        self._clock = Clock()
        program = launch.find_program(request, variables, work)
        if not program:
            reason = f"the stack has no program {request['program']}; `requires` adds packages"
            self.journal.not_run = {"at": self.started, "reason": reason}
        command = [*launch.sanitizer(request), program or "", *request["arguments"]]
        self._top, self.traced = launch.start(
            command,
            variables,
            work,
            self._output_in,
            attach=self._tracer.attach if request["trace"] else None,
            core_dumps=request["debug"],
            enter=enter,
        )
        self.processes[self._top].role = "main"
        self.processes[self._top].command = " ".join(command)  # it may not have become that yet

    def finish(self) -> None:
        """Watch the workload until it ends or must be stopped, and then end all its processes."""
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
            self._take_output(self._masker.flush())
            self._feed.flush()
            signal.set_wakeup_fd(-1)
            for descriptor in (self._output_out, self._output_in, self._wake_out, self._wake_in):
                os.close(descriptor)
            self.journal.close()

    def _on_sigterm(self, _number: int, _frame: object) -> None:
        self.abandoned = True

    def _serve(self, until: Callable[[], bool], seconds: float = float("inf")) -> None:
        """Read output and deal with the processes' stops and ends, for at most `seconds`."""
        end = self._clock.now() + seconds
        while not until() and self._clock.now() < end:
            ready, _, _ = select.select(self._sources, [], [], 0.05)
            if self._output_out in ready:
                piece = os.read(self._output_out, PIECE)
                self._take_output(self._masker.mask_stream(piece))
            if self._wake_out in ready:
                os.read(self._wake_out, 4096)
            if _STDIN in ready and not os.read(_STDIN, 4096):
                self._sources.remove(_STDIN)
                self.abandoned = True
            self._reap()

    def _take_output(self, piece: bytes) -> None:
        self.output.add(piece)
        self._feed.add(piece)

    def _reap(self) -> None:
        """Deal with each thread that has stopped or ended."""
        with contextlib.suppress(ChildProcessError):
            while True:
                thread, status = os.waitpid(-1, os.WNOHANG | _WAIT_FOR_THREADS_TOO)
                if not thread:
                    return
                if os.WIFSTOPPED(status):
                    self._tracer.on_stop(thread, status)
                elif thread == self._gpu_watcher:
                    self._gpu_watcher = 0
                else:
                    self._on_end(thread, status)

    def _on_end(self, thread: int, status: int) -> None:
        self._tracer.on_end(thread)
        if not self.traced:  # then only the top process and orphans are heard of
            self.processes.on_wait(thread, status)
            self.processes[thread].unnoticed = True
        elif thread in self.processes:
            self.processes.on_wait(thread, status)

    def _alive(self) -> list[procfs.Status]:
        """Return the workload's living processes."""
        descendants = procfs.descendants(os.getpid())
        return [process for process in descendants if process.pid != self._gpu_watcher]

    def _is_over(self) -> bool:
        """Take a sample if one is due, and return whether the workload has ended or must."""
        if self.abandoned or self.processes[self._top].ended_at is not None:
            return True
        now = self._clock.now()
        if now >= self._next_sample:
            self._sample(now)
            self._next_sample = self._clock.now() + _SAMPLE_INTERVAL
        return self.stopped is not None

    def _sample(self, now: float) -> None:
        self.journal.catch_up()
        self._feed.print_if_due(now, self.journal.progress)
        alive = self._alive()
        # Looking them up also adds the new ones to the table.
        pids = [self.processes[process.pid].pid for process in alive]
        if victim := self.memory.sample(pids, now, self.journal.gpu_memory):
            self._kill(victim, "memory")
        owed = self._tracer.seconds_owed
        self.stopped = self._patience.reason_to_stop(now, alive, self._top, owed)

    def _take_stacks(self) -> None:
        """Record where each process of a workload that must be stopped has got to."""
        pids = [process.pid for process in self._alive() if not _is_tracker(process.pid)]
        for pid in pids:
            self.processes[pid].killed_for = "end"
        if self.traced:
            self._take_stacks_with_tracer(pids)
        else:
            self._take_stacks_by_signal(pids)

    def _take_stacks_with_tracer(self, pids: list[int]) -> None:
        self._tracer.freeze(pids)
        self._serve(until=self._tracer.is_still, seconds=_TIME_TO_STOP)
        end = self._clock.now() + _TIME_FOR_STACKS
        for pid in pids:
            for _ in self._tracer.take_stacks(pid):
                self._serve(until=self._tracer.has_dumped, seconds=_TIME_TO_STOP)
                if self._clock.now() > end:
                    return

    def _take_stacks_by_signal(self, pids: list[int]) -> None:
        for pid in pids:
            if procfs.handles(pid, DUMP_SIGNAL):  # it would kill any other process
                with contextlib.suppress(OSError):
                    libc.signal_thread(pid, pid, DUMP_SIGNAL)
        self._serve(until=lambda: False, seconds=1)

    def _kill(self, pid: int, reason: str) -> None:
        process = self.processes[pid]
        process.killed_for = process.killed_for or reason
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    def _kill_all(self, *, spare_trackers: bool) -> bool:
        """Kill the workload's processes, and return whether they were all gone already."""
        alive = self._alive()
        for process in alive:
            if not (spare_trackers and _is_tracker(process.pid)):
                self._kill(process.pid, "end")
        return not alive

    def _end_everything(self) -> None:
        self._serve(until=lambda: self._kill_all(spare_trackers=True), seconds=2)
        self._serve(until=lambda: self._kill_all(spare_trackers=False), seconds=20)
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

    def _gpu_has_answered(self) -> bool:
        self.journal.catch_up()
        return self.journal.host is not None or not self._gpu_watcher or self.abandoned

    def _is_drained(self) -> bool:
        """Return whether the processes have been heard to end, and all their output is read."""
        self._reap()
        has_ended = self.processes[self._top].ended_at is not None  # only after all its threads
        if not has_ended or self._gpu_watcher:
            return False
        unread, _, _ = select.select([self._output_out], [], [], 0)
        return not unread

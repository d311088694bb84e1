"""Runs builds one after another, and trials side by side as resources allow."""

import functools
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rlmatrix.hosts.capacity import Capacity, Lease, Need
from rlmatrix.system import progress, tools

BUILD_NEED = Need(cores=4, memory=2**30)
_TIME_TO_STOP = 60  # seconds, in which a batch of `stress` also files its finished cases


@dataclass(frozen=True)
class Job:
    """Work that starts once the host has what it needs. `stack` is the handle of its stack."""

    need: Need
    stack: str
    work: Callable[[Sequence[str]], Iterable["Job"]]  # takes its GPUs, returns what follows


# Takes the stacks that unfinished jobs use, and returns its own stack's jobs.
Build = Callable[[set[str]], Iterable[Job]]


def can_build_beside_trials(cores: int) -> bool:
    """Return whether a build leaves at least as many cores as it takes."""
    return cores >= 2 * BUILD_NEED.cores


class Postponed(Exception):
    """A build is to be tried again when the stacks in use have changed."""


class Scheduler:
    """Runs one host's builds and the jobs that follow from them, each on a thread."""

    def __init__(
        self, capacity: Capacity, builds: Iterable[Build], is_late: Callable[[], bool]
    ) -> None:
        self._capacity = capacity
        self._builds = deque(builds)
        self._is_late = is_late
        self._waiting: dict[Need, deque[Job]] = {}
        self._running: dict[threading.Thread, tuple[Job, Lease]] = {}
        self._ended: queue.Queue[tuple[threading.Thread, list[Job] | BaseException]] = queue.Queue()
        self._building: Job | None = None
        self._blocked_by: set[str] | None = None  # the stacks in use when the build last began
        self._said_waiting = False

    def run(self) -> bool:
        """Run all builds and jobs. Return False if the deadline came first."""
        try:
            while self._builds or self._waiting or self._running:
                if self._is_late():
                    return False
                tools.raise_if_stopping()
                self._start_what_fits()
                self._collect()
        except tools.Stopped:
            if not self._is_late():
                raise
            return False  # another host's scheduler met the deadline first
        finally:
            self._stop()
        return True

    def _busy_stacks(self) -> set[str]:
        """Return the stacks of the jobs that are running or waiting."""
        busy = {job.stack for job, _ in self._running.values()}
        for jobs in self._waiting.values():
            busy.update(job.stack for job in jobs)
        return busy

    def _start_what_fits(self) -> None:
        # With cores to spare, the next image is made while this one's trials run.
        spare = self._capacity.cores - BUILD_NEED.cores
        trials_fit_beside = all(need.cores <= spare for need in self._waiting)
        if can_build_beside_trials(self._capacity.cores) and trials_fit_beside:
            self._start_build()
        for need, jobs in list(self._waiting.items()):
            while jobs and self._start(jobs[0]):
                jobs.popleft()
            if not jobs:
                del self._waiting[need]
        if not self._waiting:
            self._start_build()
        if self._waiting and not self._running and not self._said_waiting:
            progress.say("waiting for a GPU that other work is using")
            self._said_waiting = True

    def _start_build(self) -> None:
        if not self._builds or self._building:
            return
        busy = self._busy_stacks()
        if busy == self._blocked_by:  # it was postponed, and nothing has changed since
            return
        if len(busy) > 1 and self._waiting:  # one stack ahead is enough, and spares the disk
            return
        build = self._builds[0]
        job = Job(BUILD_NEED, "", lambda _gpus: build(busy))
        if self._start(job):
            self._building = job
            self._blocked_by = busy

    def _start(self, job: Job) -> bool:
        """Start a job if the host has room for it, and return whether it has."""
        lease = self._capacity.try_take(job.need)
        if not lease:
            return False
        # A daemon, so that an engine which has stopped answering cannot keep us from exiting.
        thread = threading.Thread(target=functools.partial(self._work, job, lease), daemon=True)
        self._running[thread] = (job, lease)
        thread.start()
        return True

    def _work(self, job: Job, lease: Lease) -> None:
        try:
            followers = list(job.work(lease.gpus))
            self._ended.put((threading.current_thread(), followers))
        except BaseException as error:
            self._ended.put((threading.current_thread(), error))

    def _collect(self) -> None:
        """Wait briefly for a job to end. Queue the jobs that follow it, or raise its error."""
        try:
            thread, result = self._ended.get(timeout=0.25)
        except queue.Empty:
            return
        job, lease = self._running.pop(thread)
        self._capacity.give_back(lease)
        if job is self._building:
            self._building = None
            if isinstance(result, Postponed):
                return
            self._builds.popleft()
            self._blocked_by = None
        if isinstance(result, BaseException):
            raise result
        for follower in result:
            self._waiting.setdefault(follower.need, deque()).append(follower)

    def _stop(self) -> None:
        """Stop the jobs that still run, and give them a while to end."""
        if not self._running:
            return
        tools.stop_all()
        end = time.monotonic() + _TIME_TO_STOP
        for thread, (_, lease) in self._running.items():
            if thread.is_alive():
                thread.join(max(0, end - time.monotonic()))
            self._capacity.give_back(lease)

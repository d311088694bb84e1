"""Follows every descendant with ptrace, which a parent may do without any privilege.

Threads stop only when they start, end, get a signal or send SIGKILL. A fault goes to the program's
own handler as if nobody watched; only one that is about to end the process is recorded.
"""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rlmatrix_harness import procfs
from rlmatrix_harness.events import FAULTS
from rlmatrix_harness.supervisor import ptrace, symbols
from rlmatrix_harness.supervisor.dumps import Dump
from rlmatrix_harness.supervisor.processes import Process, ProcessTable, signal_name
from rlmatrix_harness.supervisor.unwind import SP, native_stack

_MAX_THREADS_SHOWN = 8
# Ample for two switches between idle virtual cores. A runtime may handle thousands a second.
_COST_OF_A_SIGNAL = 0.0005
_MOST_OWED = 100
_AT_THE_STACKS_END = range(-(2**16), 2**12)  # where a fault lies from the stack pointer
_FROM_WRITES = (signal.SIGPIPE, signal.SIGXFSZ)  # the kernel names the writer as their sender


class _Fault(NamedTuple):
    delivery: ptrace.Delivery
    stack_pointer: int


class Tracer:
    """Deals with each stop of a traced thread, and records signals and crashes in `processes`."""

    def __init__(self, processes: ProcessTable) -> None:
        self._processes = processes
        self._pid_of: dict[int, int] = {}
        self._last_fault: dict[int, _Fault] = {}  # that each thread's own handler was given
        self._dumps: dict[int, Dump] = {}
        self._frozen: dict[int, bool] = {}  # whether each thread has stopped yet
        self.seconds_owed = 0.0  # to the workload, for the signals that it had to wait with

    def attach(self, pid: int) -> bool:
        """Start tracing a process, and return whether that was allowed."""
        try:
            ptrace.seize(pid)
        except OSError:
            return False
        return True

    def freeze(self, pids: Iterable[int]) -> None:
        """Stop processes for good, after which they can only be looked at and killed."""
        for pid in pids:
            for thread in procfs.threads(pid):
                with contextlib.suppress(OSError):
                    ptrace.interrupt(thread)
                    self._frozen[thread] = False

    def is_still(self) -> bool:
        """Return whether each thread that is being frozen has stopped."""
        return all(self._frozen.values())

    def has_dumped(self) -> bool:
        """Return whether no dump of a Python stack is under way."""
        return not self._dumps

    def take_stacks(self, pid: int) -> Iterator[None]:
        """Take the native and the Python stacks of a frozen process.

        It yields for each thread, so that the caller can wait for that dump to end. The main
        thread's comes last.
        """
        threads = [thread for thread in procfs.threads(pid) if self._frozen.get(thread)]
        threads.sort(key=lambda thread: thread != pid)  # the main one first
        with contextlib.suppress(OSError):
            for thread in threads[:_MAX_THREADS_SHOWN]:
                stack = native_stack(thread, ptrace.registers(thread), depth=24)
                self._processes[pid].native_stacks.append(stack)
            for thread in reversed(threads):
                self._dump(thread, pid, then=None)
                yield
                self._dumps.clear()  # one that is stuck must not hold up the others

    def on_end(self, thread: int) -> None:
        for table in (self._pid_of, self._last_fault, self._dumps, self._frozen):
            table.pop(thread, None)

    def on_stop(self, thread: int, status: int) -> None:
        """Deal with a thread that waitpid has reported as stopped, with this status."""
        number = os.WSTOPSIG(status)
        event = status >> 16
        if thread not in self._pid_of or event == ptrace.EVENT_EXEC:
            self._pid_of[thread] = procfs.process_of(thread)
            if self._pid_of[thread] == thread:
                self._processes[thread].command = procfs.command(thread)
        with contextlib.suppress(OSError):  # it may have been killed meanwhile
            if thread in self._dumps:
                if not self._dumps[thread].on_stop(number, event):
                    del self._dumps[thread]
            elif thread in self._frozen:
                self._frozen[thread] = True
            elif not event:
                self._on_signal(thread, number)
            elif event == ptrace.EVENT_STOP and number != signal.SIGTRAP:  # by job control
                ptrace.leave_stopped(thread)
            else:
                if event == ptrace.EVENT_KILL:
                    self._on_kill(thread)
                ptrace.resume(thread)

    def _on_kill(self, thread: int) -> None:
        """Record the targets of the SIGKILL that a thread is about to send."""
        argument = ptrace.registers(thread)[ptrace.FIRST_ARGUMENT]
        target = ctypes.c_int(argument).value  # negative for a group
        for pid in procfs.reached_by(self._pid_of[thread], target, signal.SIGKILL):
            if pid in self._processes:
                self._processes[pid].receive(signal.SIGKILL)

    def _on_signal(self, thread: int, number: int) -> None:
        process = self._processes[self._pid_of[thread]]
        delivery = ptrace.delivery(thread)
        is_fault = number in FAULTS
        is_own_doing = delivery.sender == process.pid and (is_fault or number in _FROM_WRITES)
        if delivery.sender in self._processes and not is_own_doing:
            process.receive(number)
        if not is_fault or procfs.survives(thread, number):
            if is_fault and not delivery.sender:
                self._last_fault[thread] = _Fault(delivery, ptrace.registers(thread)[SP])
            ptrace.resume(thread, number)
            self.seconds_owed = min(self.seconds_owed + _COST_OF_A_SIGNAL, _MOST_OWED)
        elif not process.fault:  # or else it waits for the thread that crashed first
            self._record_crash(process, thread, delivery)
            self._dump(thread, process.pid, then=delivery)

    def _record_crash(self, process: Process, thread: int, delivery: ptrace.Delivery) -> None:
        registers = ptrace.registers(thread)
        fault = _Fault(delivery, registers[SP])
        # A handler that gives up sends the signal again, and would take the blame for it.
        is_resent = delivery.sender == process.pid
        earlier = self._last_fault.get(thread)
        if is_resent and earlier and earlier.delivery.number == delivery.number:
            fault = earlier
        address = fault.delivery.address
        frames = native_stack(thread, registers, without_handlers=is_resent)
        is_overflow = address is not None and address - fault.stack_pointer in _AT_THE_STACKS_END
        process.fault = {
            "signal": signal_name(delivery.number),
            "at": time.monotonic(),
            "address": address,
            "mapping": None if address is None else procfs.file_at(thread, address),
            "frames": frames,
            "overflow_in": symbols.recurring(frames) if is_overflow else None,
        }

    def _dump(self, thread: int, pid: int, then: ptrace.Delivery | None) -> None:
        dump = Dump(thread, then)
        if dump.start(pid):
            self._dumps[thread] = dump

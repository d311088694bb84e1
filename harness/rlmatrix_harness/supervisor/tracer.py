"""Follows every descendant with ptrace, which a parent may do without any privilege.

Threads stop only when they start, end or get a signal, never for a system call. The tracer sees a
fault before any handler does, so faulthandler's re-raise from libc cannot hide the true library.
"""

import contextlib
import ctypes
import signal
import struct
import time
from collections import Counter

from rlmatrix_harness import procfs
from rlmatrix_harness.supervisor import libc
from rlmatrix_harness.supervisor.processes import ProcessTable, signal_name
from rlmatrix_harness.supervisor.unwind import Frame, native_stack

_CONTINUE, _GET_REGISTERS, _GET_SIGNAL = 7, 12, 0x4202
_SEIZE, _INTERRUPT, _LISTEN = 0x4206, 0x4207, 0x4208
_FOLLOW_FORK_VFORK_CLONE_EXEC, _KILL_IF_WE_DIE = 0x1E, 0x100000
_EVENT_EXEC, _EVENT_STOP = 4, 128
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
# The DWARF number of each field of user_regs_struct, None for those that unwinding does not use.
_REGISTERS = (15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, None, 16, None, None, 7)
_MAX_THREADS_SHOWN = 8


class Tracer:
    def __init__(self, processes: ProcessTable) -> None:
        self._processes = processes
        self._seen: set[int] = set()
        self._faults: Counter[int] = Counter()
        self.awaited: dict[int, int] = {}  # thread to process, for stacks that were asked for

    def attach(self, pid: int) -> bool:
        try:
            libc.call("ptrace", _SEIZE, pid, 0, _FOLLOW_FORK_VFORK_CLONE_EXEC | _KILL_IF_WE_DIE)
        except OSError:
            return False
        return True

    def ask_for_stacks(self, pid: int) -> None:
        for thread in procfs.threads(pid)[:_MAX_THREADS_SHOWN]:
            with contextlib.suppress(OSError):
                libc.call("ptrace", _INTERRUPT, thread, 0, 0)
                self.awaited[thread] = pid

    def on_end(self, thread: int) -> None:
        self._seen.discard(thread)
        self.awaited.pop(thread, None)

    def on_stop(self, thread: int, status: int) -> None:
        number, event = status >> 8 & 255, status >> 16
        if thread not in self._seen or event == _EVENT_EXEC:
            self._seen.add(thread)
            if procfs.process_of(thread) == thread:
                self._processes[thread].command = procfs.command(thread)
        with contextlib.suppress(OSError):  # it may have been killed meanwhile
            if pid := self.awaited.pop(thread, None):
                stacks = self._processes[pid].native_stacks
                stacks.insert(0 if thread == pid else len(stacks), _stack(thread, depth=24))
            if not event and number != signal.SIGCHLD:
                self._on_signal(thread, number)
        stopped_by_job_control = event == _EVENT_STOP and number != signal.SIGTRAP
        with contextlib.suppress(OSError):
            request = _LISTEN if stopped_by_job_control else _CONTINUE
            libc.call("ptrace", request, thread, 0, 0 if event else number)

    def _on_signal(self, thread: int, number: int) -> None:
        info = ctypes.create_string_buffer(128)
        libc.call("ptrace", _GET_SIGNAL, thread, 0, info)
        code, address = struct.unpack_from("<8xi4xQ", info.raw)
        sender = address & 0xFFFFFFFF if code <= 0 else None  # the two share a field
        process, name = self._processes[procfs.process_of(thread)], signal_name(number)
        if sender in self._processes and sender != process.pid:
            process.received.setdefault(name, time.monotonic())
        is_reraise = sender is not None and process.fault and process.fault["signal"] == name
        if number not in _FAULTS or is_reraise:
            return
        # Some runtimes fault and recover all the time; unwinding each would slow them to a crawl.
        self._faults[process.pid] += 1
        process.fault = {
            "signal": name,
            "at": time.monotonic(),
            "address": address if sender is None else None,
            "mapping": procfs.file_at(thread, address) if sender is None else None,
            "frames": _stack(thread, depth=48 if self._faults[process.pid] < 20 else 2),
        }


def _stack(thread: int, depth: int) -> list[Frame]:
    values = (ctypes.c_ulonglong * 27)()
    libc.call("ptrace", _GET_REGISTERS, thread, 0, values)
    registers = {name: values[i] for i, name in enumerate(_REGISTERS) if name is not None}
    return native_stack(thread, registers, depth)
